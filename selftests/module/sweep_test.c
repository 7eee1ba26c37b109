// SPDX-License-Identifier: GPL-2.0
/*
 * Fail the first allocation or user copy of a call, then the second, and so on until it gets
 * through. Each time the call must succeed or give ENOMEM or EFAULT, leave nothing behind, and work
 * when it is repeated.
 *
 * Each attempt has a new descriptor, in a process and under a user that hold nothing else, so that
 * what the module sets up on first use is swept too.
 */
#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

#define DEBUGFS "/sys/kernel/debug/"
#define NR_PIECES 9

/* What one attempt works with. @cookie is another process's region of SEED_OWNER. */
struct attempt {
	int fd;
	uint32_t kind;
	uint64_t cookie;
	/* Untouched memory, and iovecs that cover it. */
	char *fresh;
	struct memtug_ioc_iovec pieces[NR_PIECES];
	int fail_nth;
	int nth;
	bool injected;
};

/* Makes one call between arm() and disarm(). Returns its result, or -EILSEQ if it was wrong. */
typedef int scenario(struct attempt *attempt);

static void arm(const struct attempt *attempt)
{
	char text[16];
	int len = snprintf(text, sizeof(text), "%d", attempt->nth);

	if (pwrite(attempt->fail_nth, text, len, 0) != len)
		die("cannot arm fail-nth");
}

/* If the fault is still to come, it can hit either of these calls. */
static int disarm(struct attempt *attempt, int ret)
{
	char left[16];

	attempt->injected |= pread(attempt->fail_nth, left, sizeof(left), 0) > 0 && left[0] == '0';
	while (pwrite(attempt->fail_nth, "0", 1, 0) != 1)
		if (errno != EFAULT)
			die("cannot disarm fail-nth");
	return ret;
}

#define ARMED(attempt, call) (arm(attempt), disarm(attempt, call))

static int armed_call(struct attempt *attempt, unsigned long command, void *request)
{
	return ARMED(attempt, device_call(attempt->fd, command, request));
}

static int checked(int ret, bool right)
{
	return ret || right ? ret : -EILSEQ;
}

static int try_open(void)
{
	int fd = open(MEMTUG_DEVICE_PATH, O_RDWR);

	return fd < 0 ? -errno : fd;
}

static int open_device(struct attempt *attempt)
{
	int fd = ARMED(attempt, try_open());

	return fd < 0 ? fd : close(fd);
}

static int ask_info(struct attempt *attempt)
{
	struct {
		struct memtug_ioc_info info;
		uint64_t excess;
	} longer = { .info.size = sizeof(longer) };
	int ret = armed_call(attempt, MEMTUG_IOC_INFO, &longer);

	return checked(ret, longer.info.abi_version == MEMTUG_ABI_VERSION);
}

static int register_pieces(struct attempt *attempt)
{
	struct memtug_ioc_register request = register_request(attempt->kind | RIGHTS_ALL,
							      attempt->pieces, NR_PIECES);

	return armed_call(attempt, MEMTUG_IOC_REGISTER, &request) ?:
		       region_deregister(attempt->fd, request.cookie);
}

/* A deregistration that fails must have left the region whole. */
static int deregister(struct attempt *attempt)
{
	uint64_t cookie = region_make(attempt->fd, attempt->kind | RIGHTS_ALL, attempt->fresh,
				      AREA);
	struct mapping map = map_make(attempt->fd, 0, cookie, AREA);
	int before = try_read(map.mem);
	int ret = ARMED(attempt, region_deregister(attempt->fd, cookie));
	bool right = !before && try_read(map.mem) == (ret ? 0 : SIGBUS) &&
		     region_deregister(attempt->fd, cookie) == (ret ? 0 : -ENOENT);

	map_remove(&map);
	return right ? ret : -EILSEQ;
}

static int query(struct attempt *attempt)
{
	struct memtug_ioc_query answer;
	int ret = ARMED(attempt, region_query(attempt->fd, attempt->cookie, &answer));

	return checked(ret, answer.length == AREA);
}

static struct memtug_ioc_copy get_request(const struct attempt *attempt, uint32_t form,
					  uint64_t local)
{
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET | form, attempt->cookie, 0,
						   local, AREA);

	copy.nr_iov = form == MEMTUG_COPY_IOVEC ? NR_PIECES : 0;
	return copy;
}

/* Where the count could be written, it must be true. */
static int judge_get(const struct attempt *attempt, const struct memtug_ioc_copy *copy, int ret)
{
	if (copy->result > 0)
		return ret ?: -EILSEQ;
	if (copy->copied > AREA || (!ret && copy->copied != AREA) ||
	    !pattern_holds(attempt->fresh, copy->copied, SEED_OWNER, 0))
		return -EILSEQ;
	return ret;
}

static int run_get(struct attempt *attempt, struct memtug_ioc_copy copy)
{
	return judge_get(attempt, &copy, armed_call(attempt, MEMTUG_IOC_COPY, &copy));
}

static int get(struct attempt *attempt)
{
	return run_get(attempt, get_request(attempt, 0, to_u64(attempt->fresh)));
}

static int get_into_iovecs(struct attempt *attempt)
{
	return run_get(attempt, get_request(attempt, MEMTUG_COPY_IOVEC, to_u64(attempt->pieces)));
}

static int get_into_a_single_use_region(struct attempt *attempt)
{
	uint32_t flags = attempt->kind | MEMTUG_REGION_WRITE | MEMTUG_REGION_SINGLE_USE;
	uint64_t cookie = region_make(attempt->fd, flags, attempt->fresh, AREA);
	int ret = run_get(attempt, get_request(attempt, MEMTUG_COPY_REGION, cookie));

	return checked(ret, region_deregister(attempt->fd, cookie) == -ENOENT);
}

static int put(struct attempt *attempt)
{
	uint64_t cookie = region_make(attempt->fd, attempt->kind | RIGHTS_RW, attempt->fresh, AREA);
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_PUT, cookie, 0,
						   to_u64(memory_filled(AREA, SEED_OWNER)), AREA);
	int ret = run_get(attempt, copy);

	return region_deregister(attempt->fd, cookie) ?: ret;
}

static int batch(struct attempt *attempt)
{
	struct memtug_ioc_copy entries[] = {
		get_request(attempt, MEMTUG_COPY_IOVEC, to_u64(attempt->pieces)),
		get_request(attempt, 0, to_u64(attempt->fresh)),
	};
	struct memtug_ioc_batch request = batch_request(entries, ARRAY_SIZE(entries));
	int ret = armed_call(attempt, MEMTUG_IOC_BATCH, &request);

	return judge_get(attempt, &entries[1], judge_get(attempt, &entries[0], ret));
}

static int get_by_io_uring(struct attempt *attempt)
{
	struct memtug_ioc_copy copy = get_request(attempt, MEMTUG_COPY_IOVEC,
						  to_u64(attempt->pieces));
	static struct ring ring;

	if (!ring.entries && ring_open(&ring, 0))
		die("io_uring_setup");
	/* Let io_uring make its own allocations first. */
	ring_copy(&ring, attempt->fd, NULL);
	ring_queue_copy(&ring, attempt->fd, &copy);
	return judge_get(attempt, &copy, ARMED(attempt, ring_wait(&ring)));
}

static int read_and_unmap(int ret, const struct mapping *map)
{
	if (ret)
		return ret;
	ret = checked(0, pattern_holds(map->mem, AREA, SEED_OWNER, 0) && map_was_good(map, 0));
	map_remove(map);
	return ret;
}

static int map(struct attempt *attempt)
{
	struct memtug_ioc_map request = map_request(MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH,
						    attempt->cookie, 0, AREA);
	struct mapping made;

	return read_and_unmap(ARMED(attempt, map_run(attempt->fd, request, &made)), &made);
}

/* The kernel repeats a fault that ran out of memory. It must not become SIGBUS or a scratch page. */
static int fault(struct attempt *attempt)
{
	uint64_t cookie = region_make(attempt->fd, attempt->kind | RIGHTS_ALL, attempt->fresh,
				      AREA);
	struct memtug_ioc_map request = map_request(
		MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH | MEMTUG_MAP_FIXED, cookie, 0, AREA);
	char *source = memory_filled(AREA, SEED_OWNER);
	struct mapping made;
	int ret;

	/* Where there is no page table yet. */
	request.map_address = to_u64(memory_aligned(HUGE_SIZE));
	if (map_run(attempt->fd, request, &made))
		die("MEMTUG_IOC_MAP");
	ret = read_and_unmap(ARMED(attempt, try_copy(made.mem, source, AREA)), &made);
	return region_deregister(attempt->fd, cookie) ?: ret;
}

static int reset(struct attempt *attempt)
{
	struct mapping made = map_make(attempt->fd, MEMTUG_MAP_SCRATCH, attempt->cookie, AREA);
	int ret = ARMED(attempt, map_reset(attempt->fd, made.mem));

	return read_and_unmap(0, &made) ?: ret;
}

static void attempt_init(struct attempt *attempt)
{
	size_t at = 0;

	attempt->injected = false;
	attempt->fd = device_open();
	attempt->fresh = memory_fresh(AREA);
	for (int i = 0; i < NR_PIECES; at += attempt->pieces[i++].length)
		attempt->pieces[i] = range(attempt->fresh + at,
					   i < NR_PIECES - 1 ? AREA / 16 : AREA - at);
}

static bool enable_injection(void)
{
	/* By default only atomic allocations and large ones fail, and each failure is logged. */
	static const char *const knobs[] = {
		DEBUGFS "failslab/ignore-gfp-wait",
		DEBUGFS "failslab/verbose",
		DEBUGFS "fail_page_alloc/ignore-gfp-wait",
		DEBUGFS "fail_page_alloc/ignore-gfp-highmem",
		DEBUGFS "fail_page_alloc/min-order",
		DEBUGFS "fail_page_alloc/verbose",
		DEBUGFS "fail_usercopy/verbose",
	};

	for (size_t i = 0; i < ARRAY_SIZE(knobs); i++)
		if (node_set(knobs[i], 0))
			return false;
	return true;
}

static void try_each_fault(struct __test_metadata *_metadata, struct attempt attempt, scenario *run)
{
	int nth = 0;

	attempt.fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	do {
		int ret;

		attempt_init(&attempt);
		attempt.nth = ++nth;
		ret = run(&attempt);
		EXPECT_TRUE(!ret || (attempt.injected && (ret == -ENOMEM || ret == -EFAULT)))
		TH_LOG("fault %d gave %d", nth, ret);
		ASSERT_TRUE(eventually(usage_is(attempt.fd, 0, 0, 0)));
		attempt.nth = 0;
		EXPECT_EQ(0, ret ? run(&attempt) : 0);
		close(attempt.fd);
	} while (attempt.injected);
	TH_LOG("%d faults injected", nth - 1);
	EXPECT_LT(1, nth);
}

static void sweep(struct __test_metadata *_metadata, FIXTURE_DATA(region) *self, scenario *run)
{
	const uint32_t flags = self->kind | RIGHTS_ALL | MEMTUG_REGION_GRANT_USER;
	struct attempt attempt = { .kind = self->kind };
	struct child child;

	NEED_NODE();
	SKIP_UNLESS(enable_injection(), "needs the fault injection of the debug kernel");
	attempt.cookie = region_register_for(self->fd, flags, self->mem, AREA, user_id(FRIEND));
	in_child(&child) {
		become(FRIEND);
		try_each_fault(_metadata, attempt, run);
	}
	EXPECT_EQ(0, child_wait(&child));
	EXPECT_UNTOUCHED();
}

#define SWEEP(name)                             \
	TEST_F(region, every_failure_in_##name) \
	{                                       \
		sweep(_metadata, self, name);   \
	}

SWEEP(open_device)
SWEEP(ask_info)
SWEEP(register_pieces)
SWEEP(deregister)
SWEEP(query)
SWEEP(get)
SWEEP(put)
SWEEP(get_into_iovecs)
SWEEP(get_into_a_single_use_region)
SWEEP(batch)
SWEEP(get_by_io_uring)
SWEEP(map)
SWEEP(fault)
SWEEP(reset)

TEST_HARNESS_MAIN
