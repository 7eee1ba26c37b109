// SPDX-License-Identifier: BSD-2-Clause
/* "frames camera NAME" publishes video frames. Each "frames viewer NAME" reads them in place. */
#include <err.h>
#include <memtug.h>
#include <stdio.h>
#include <string.h>

#define FRAME ((size_t)1920 * 1080 * 4)
#define CHECK(call) ((call) < 0 ? errx(1, "%s", memtug_last_error()) : (void)0)

static void camera(const char *name)
{
	struct memtug_publisher_options wait = MEMTUG_INIT(wait, .flags = MEMTUG_PUBLISHER_WAIT);
	struct memtug_publisher *publisher;
	void *pixels;

	CHECK(memtug_publisher_open(name, FRAME, &wait, &publisher));
	CHECK(memtug_publisher_wait(publisher, 1, MEMTUG_FOREVER));
	for (int shade = 0; shade < 30; shade++) {
		CHECK(memtug_publisher_borrow(publisher, FRAME, MEMTUG_FOREVER, &pixels));
		memset(pixels, shade, FRAME);
		CHECK(memtug_publisher_publish(publisher, pixels, FRAME));
	}
	memtug_publisher_close(publisher);
}

static void viewer(const char *name)
{
	struct memtug_subscriber *subscriber;
	const struct memtug_sample *frame;

	CHECK(memtug_subscriber_open(name, NULL, &subscriber));
	while (memtug_subscriber_receive(subscriber, MEMTUG_FOREVER, &frame) == 0) {
		const unsigned char *pixels = frame->data;

		printf("frame %ju has shade %d\n", (uintmax_t)frame->sequence, pixels[FRAME - 1]);
		memtug_sample_release(frame);
	}
	puts(memtug_last_error());
	memtug_subscriber_close(subscriber);
}

int main(int argc, char **argv)
{
	if (argc != 3 || (strcmp(argv[1], "camera") != 0 && strcmp(argv[1], "viewer") != 0))
		errx(2, "usage: frames camera|viewer NAME");
	(*argv[1] == 'c' ? camera : viewer)(argv[2]);
	return 0;
}
