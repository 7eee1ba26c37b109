// SPDX-License-Identifier: GPL-2.0
/* Settings: their sources, their spellings, the file's format, and what is said about mistakes. */
#include <iconv.h>
#include <limits.h>
#include <memtug.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kselftest_harness.h"

/* The harness makes the functions of a fixture global. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define WRITE_FILE(literal) ASSERT_TRUE(write_file(self, literal, sizeof(literal) - 1))
#define EXPECT_IN(part, text) EXPECT_NE(NULL, strstr(text, part)) TH_LOG("in: %s", text)

FIXTURE(settings)
{
	struct memtug_options options;
	struct memtug_endpoint *endpoint;
	struct memtug_setting_info row;
	char file[64];
	char warnings[2048];
};

#define STATE FIXTURE_DATA(settings)

static void note_warning(enum memtug_log_level level, const char *text, void *arg)
{
	STATE *self = arg;
	size_t used = strlen(self->warnings);

	if (level == MEMTUG_LOG_WARNING)
		snprintf(self->warnings + used, sizeof(self->warnings) - used, "%s\n", text);
}

FIXTURE_SETUP(settings)
{
	ASSERT_EQ(0, clearenv());
	self->options = (struct memtug_options){
		.size = sizeof(self->options),
		.settings_file = "",
		.log = note_warning,
		.log_arg = self,
	};
}

FIXTURE_TEARDOWN(settings)
{
	memtug_endpoint_close(self->endpoint);
}

static int reopen(STATE *self, const char *const *settings)
{
	memtug_endpoint_close(self->endpoint);
	self->endpoint = NULL;
	self->warnings[0] = '\0';
	self->options.settings = settings;
	return memtug_endpoint_open(&self->options, &self->endpoint);
}

static int read_row(STATE *self, unsigned int index)
{
	self->row.size = sizeof(self->row);
	return memtug_endpoint_setting(self->endpoint, index, &self->row);
}

/* Leaves the rest of the setting in self->row. */
static const char *value_of(STATE *self, const char *name)
{
	for (unsigned int i = 0; !read_row(self, i); i++)
		if (!strcmp(self->row.name, name))
			return self->row.value;
	return "(no such setting)";
}

/* A memfd, so that a test that dies leaves no file. */
static bool write_file(STATE *self, const void *bytes, size_t length)
{
	int fd = memfd_create("settings", 0);

	snprintf(self->file, sizeof(self->file), "/proc/self/fd/%d", fd);
	self->options.settings_file = self->file;
	return write(fd, bytes, length) == (ssize_t)length;
}

TEST_F(settings, every_default_is_in_force_and_reads_back)
{
	char entry[128], value[64];
	unsigned int index;

	ASSERT_EQ(0, reopen(self, NULL));
	for (index = 0; !read_row(self, index); index++) {
		EXPECT_STREQ("default", self->row.source);
		EXPECT_STREQ(self->row.default_value, self->row.value);
		EXPECT_TRUE(*self->row.help && *self->row.range);
		snprintf(value, sizeof(value), "%s", self->row.value);
		snprintf(entry, sizeof(entry), "%s=%s", self->row.name, value);
		ASSERT_EQ(0, reopen(self, LIST(entry)));
		ASSERT_EQ(0, read_row(self, index));
		EXPECT_STREQ("options", self->row.source);
		EXPECT_STREQ(value, self->row.value);
		ASSERT_EQ(0, reopen(self, NULL));
	}
	EXPECT_LE(16, index);
	EXPECT_EQ(-ENOENT, read_row(self, index));
}

TEST_F(settings, options_beat_variables_and_variables_beat_the_file)
{
	WRITE_FILE("credits=1\nmax_peers=1\nmax_regions=1\n");
	setenv("MEMTUG_CREDITS", "2", 1);
	setenv("MEMTUG_MAX_PEERS", "2", 1);
	ASSERT_EQ(0, reopen(self, LIST("credits=4", "credits=3")));
	EXPECT_STREQ("3", value_of(self, "credits"));
	EXPECT_STREQ("options", self->row.source);
	EXPECT_STREQ("2", value_of(self, "max_peers"));
	EXPECT_STREQ("environment", self->row.source);
	EXPECT_STREQ("1", value_of(self, "max_regions"));
	EXPECT_STREQ("file", self->row.source);
	EXPECT_STREQ("", self->warnings);
}

TEST_F(settings, a_size_has_many_spellings)
{
	static const char *const entries[] = {
		"eager_threshold=65536",
		"eager_threshold=64K",
		"eager_threshold=64k",
		"eager_threshold=64 KiB",
		"eager_threshold=64kib",
		"eager_threshold=64KB",
		"eager_threshold=64Ki",
		"eager_threshold=65536 B",
		"eager_threshold=0x10000",
		"eager_threshold=64.0K",
		"eager_threshold=\"64 KiB\"",
		"eager_threshold='64K'",
		"eager_threshold=\u201c64\u00a0KiB\u201d",
		" Eager-Threshold\t= 64K \r\n",
		"export MEMTUG_EAGER_THRESHOLD=64K",
	};

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		ASSERT_EQ(0, reopen(self, LIST(entries[i])))
		TH_LOG("%s", memtug_last_error());
		EXPECT_EQ(65536, memtug_endpoint_eager_limit(self->endpoint))
		TH_LOG("from %s", entries[i]);
	}
}

TEST_F(settings, values_are_shown_in_one_form)
{
	static const char *const cases[][3] = {
		{ "eager_threshold", "1.5M", "1536K" },
		{ "eager_threshold", "1.25 MiB", "1280K" },
		{ "eager_threshold", "1025", "1025" },
		{ "inline_threshold", "0", "0" },
		{ "single_copy_threshold", "NEVER", "never" },
		{ "single_copy_threshold", "5120g", "5T" },
		{ "credits", "4K", "4096" },
		{ "join_timeout_ms", "500ms", "500" },
		{ "join_timeout_ms", "5s", "5000" },
		{ "join_timeout_ms", "5m", "300000" },
		{ "join_timeout_ms", "5 MIN", "300000" },
		{ "join_timeout_ms", "1048576", "1048576" },
		{ "group_timeout_ms", "1.5h", "5400000" },
		{ "group_timeout_ms", "2 days", "172800000" },
		{ "group_timeout_ms", "3000us", "3" },
		{ "conduit_timeout_ms", "0.25 S", "250" },
		{ "spin_us", "2ms", "2000" },
		{ "spin_us", "50\u00b5s", "50" },
		{ "credits", "0x1b", "27" },
		{ "paths", "AUTO", "auto" },
		{ "paths", "Copy", "copy" },
		{ "paths", "copy , CMA mapped", "copy,cma,mapped" },
		{ "huge_rings", "Try", "try" },
		{ "log_level", "'DEBUG'", "debug" },
	};
	char entry[128];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		snprintf(entry, sizeof(entry), "%s=%s", cases[i][0], cases[i][1]);
		ASSERT_EQ(0, reopen(self, LIST(entry)))
		TH_LOG("%s", memtug_last_error());
		EXPECT_STREQ(cases[i][2], value_of(self, cases[i][0]));
		EXPECT_STREQ("", self->warnings);
	}
}

TEST_F(settings, a_unit_of_another_kind_keeps_its_value_with_a_warning)
{
	static const char *const cases[][4] = {
		{ "join_timeout_ms", "5M", "5242880", "is read as 5242880 ms" },
		{ "join_timeout_ms", "30k", "30720", "is read as 30720 ms" },
		{ "group_timeout_ms", "5mb", "5242880", "is read as 5242880 ms" },
		{ "conduit_timeout_ms", "500 B", "500", "is read as 500 ms" },
		{ "spin_us", "1K", "1024", "is read as 1024 us" },
		{ "spin_us", "1000000000000m", "1048576000000000000", "is read as" },
		{ "registration_cache", "32KiB", "32768", "a count of 32768" },
		{ "credits", "0x10 b", "16", "a count of 16" },
	};
	char line[128];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		snprintf(line, sizeof(line), "%s = %s", cases[i][0], cases[i][1]);
		ASSERT_TRUE(write_file(self, line, strlen(line)));
		ASSERT_EQ(0, reopen(self, NULL)) TH_LOG("%s", memtug_last_error());
		EXPECT_STREQ(cases[i][2], value_of(self, cases[i][0]));
		EXPECT_IN(cases[i][0], self->warnings);
		EXPECT_IN(cases[i][3], self->warnings);
	}
}

TEST_F(settings, a_bad_value_is_refused_with_its_name_and_the_reason)
{
	static const char *const cases[][3] = {
		{ "credits", "", "not a number" },
		{ "credits", "many", "not a number" },
		{ "credits", "1e3", "not a number" },
		{ "credits", "1 024", "not a number" },
		{ "credits", "0x", "not a number" },
		{ "credits", "8 # eight", "not a number" },
		{ "credits", "-1", "negative" },
		{ "credits", "1,024", "ambiguous" },
		{ "credits", "1.024", "ambiguous" },
		{ "credits", "010", "ambiguous" },
		{ "credits", "1.5", "not a whole number" },
		{ "credits", "0", "1 to 4096" },
		{ "credits", "4097", "1 to 4096" },
		{ "credits", "never", "not a number" },
		{ "credits", "\"8", "quote" },
		{ "credits", "'8'8", "quote" },
		{ "eager_threshold", "1,5M", "ambiguous" },
		{ "eager_threshold", "64KK", "not a number" },
		{ "single_copy_threshold", "18446744073709551616", "too large" },
		{ "single_copy_threshold", "16777217T", "too large" },
		{ "eager_threshold", "64ms", "not a number" },
		{ "credits", "5s", "not a number" },
		{ "join_timeout_ms", "5 weeks", "not a duration" },
		{ "join_timeout_ms", "1m30s", "not a duration" },
		{ "join_timeout_ms", "1500us", "finer" },
		{ "join_timeout_ms", "0.5", "not a whole number" },
		{ "conduit_timeout_ms", "0.05s", "too small" },
		{ "spin_us", "999999999999d", "too large" },
		{ "fast_box_size", "48K", "not a power of two" },
		{ "paths", "", "not a list" },
		{ "paths", "cmacopy", "not a list" },
		{ "paths", "auto,copy", "not a list" },
		{ "paths", "cma,,copy", "not a list" },
		{ "paths", "cma,copy,cma", "cma twice" },
		{ "huge_rings", "nev", "never, try or always" },
		{ "socket_dir", "a\nb", "a\\x0ab" },
	};
	char entry[128];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		snprintf(entry, sizeof(entry), "%s=%s", cases[i][0], cases[i][1]);
		EXPECT_EQ(-EINVAL, reopen(self, LIST(entry))) TH_LOG("from %s", entry);
		EXPECT_IN(cases[i][0], memtug_last_error());
		EXPECT_IN(cases[i][2], memtug_last_error());
	}
}

TEST_F(settings, a_long_bad_value_does_not_crowd_out_the_reason)
{
	static char entry[2 * PATH_MAX] = "socket_dir=";

	memset(entry + strlen(entry), 'x', PATH_MAX);
	EXPECT_EQ(-EINVAL, reopen(self, LIST(entry)));
	EXPECT_IN("xxx...\" is too long", memtug_last_error());
}

TEST_F(settings, an_error_says_where_the_value_stands)
{
	char place[128];

	EXPECT_EQ(-EINVAL, reopen(self, LIST("credits=x")));
	EXPECT_IN("options: credits", memtug_last_error());
	setenv("MEMTUG_CREDITS", "x", 1);
	EXPECT_EQ(-EINVAL, reopen(self, NULL));
	EXPECT_IN("variable MEMTUG_CREDITS", memtug_last_error());
	unsetenv("MEMTUG_CREDITS");
	/* Overriding the value does not excuse it. */
	WRITE_FILE("# one\r\n\r\nmax_peers = 3\rcredits = x\n");
	EXPECT_EQ(-EINVAL, reopen(self, LIST("credits=1")));
	ASSERT_GT((int)sizeof(place), snprintf(place, sizeof(place), "%s:4: credits", self->file));
	EXPECT_IN(place, memtug_last_error());
}

TEST_F(settings, a_file_from_another_system_is_read)
{
	WRITE_FILE("\ufeffCREDITS = 7\r\n"
		   "\t# max_peers = 1\r\n"
		   "; max_peers = 2\r\n"
		   "  \r\n"
		   "Eager_Threshold = \"64 KiB\" # it's \"large\"\r\n"
		   "paths = cma, copy ; no module\r\n"
		   "max_regions=9");
	ASSERT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ("7", value_of(self, "credits"));
	EXPECT_STREQ("4096", value_of(self, "max_peers"));
	EXPECT_STREQ("64K", value_of(self, "eager_threshold"));
	EXPECT_STREQ("cma,copy", value_of(self, "paths"));
	EXPECT_STREQ("9", value_of(self, "max_regions"));
	EXPECT_STREQ("", self->warnings);
}

static bool write_utf16(STATE *self, const uint16_t *text, bool swapped)
{
	uint16_t units[128];
	size_t count;

	for (count = 0; text[count]; count++)
		units[count] = swapped ? __builtin_bswap16(text[count]) : text[count];
	return write_file(self, units, count * sizeof(*units));
}

/* The values are those that release 1 found. */
static void check_utf16_files(struct __test_metadata *_metadata, STATE *self)
{
	static const struct {
		const uint16_t *file;
		const char *node;
	} cases[] = {
		{ u"\ufeff", "" },
		{ u"\ufeff# \U0001f600 \u65e5\r\nnode =\u00a0\u201c7\u201d\r\n", "7" },
		{ u"\ufeff\ufeffnode = a\n\ufeff# joined by cat\n", "a" },
		{ u"\ufeffnode = \u00e9\u65e5\xfffe\xffff",
		  "\u00e9\u65e5\xef\xbf\xbe\xef\xbf\xbf" },
		{ u"\ufeffnode = \U0001f600\U0010ffff", "\U0001f600\U0010ffff" },
		{ u"\ufeff# \xdc00 \xd800\nnode = a # \xdbff", "a" },
		{ u"\ufeffn\xd800ode = x\xd83dy", "xy" },
		{ u"\ufeffnode = \xdc01", "\U00010001" },
		{ u"\ufeffnode = \xd83dx\xde00\xde01", "x\U0001f600\U0001f601" },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		ASSERT_TRUE(write_utf16(self, cases[i / 2].file, i % 2));
		ASSERT_EQ(0, reopen(self, NULL)) TH_LOG("%zu: %s", i / 2, memtug_last_error());
		EXPECT_STREQ(cases[i / 2].node, value_of(self, "node"));
	}
}

TEST_F(settings, utf16_is_read_in_either_byte_order)
{
	check_utf16_files(_metadata, self);
}

/* With this variable glibc ignores its cache, and the file hides the list's entries for UTF-16. */
TEST_F(settings, utf16_needs_no_gconv_module)
{
	char folder[] = "/tmp/memtug-gconv-XXXXXX", list[64];
	FILE *out;

	ASSERT_NE(NULL, mkdtemp(folder));
	snprintf(list, sizeof(list), "%s/gconv-modules", folder);
	out = fopen(list, "we");
	ASSERT_NE(NULL, out);
	for (const char *const *name = LIST("UTF-16", "UTF-16LE", "UTF-16BE", "UNICODE"); *name;
	     name++)
		fprintf(out, "module %s// INTERNAL absent 1\n", *name);
	fclose(out);
	setenv("GCONV_PATH", folder, 1);
	EXPECT_EQ(-1, (intptr_t)iconv_open("UTF-8", "UTF-16"));
	unlink(list);
	rmdir(folder);
	check_utf16_files(_metadata, self);
}

TEST_F(settings, damaged_utf16_is_refused_with_the_cause)
{
	WRITE_FILE("\xff\xfe#\0\n");
	EXPECT_EQ(-EINVAL, reopen(self, NULL));
	EXPECT_IN("half a character", memtug_last_error());
	WRITE_FILE("\xff\xfe\0\0#\0\0\0");
	EXPECT_EQ(-EINVAL, reopen(self, NULL));
	EXPECT_IN("null bytes", memtug_last_error());
	WRITE_FILE("#\0\n\0");
	EXPECT_EQ(-EINVAL, reopen(self, NULL));
	EXPECT_IN("null bytes", memtug_last_error());
}

TEST_F(settings, bytes_that_are_not_utf8_are_kept)
{
	WRITE_FILE("# Gr\xfc\xdf\nnode = caf\xe9\n");
	ASSERT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ("caf\xe9", value_of(self, "node"));
}

TEST_F(settings, a_directory_keeps_its_case_and_its_odd_characters)
{
	char directory[] = "/tmp/Memtug #1 = it's XXXXXX", line[128], shown[64];

	ASSERT_NE(NULL, mkdtemp(directory));
	snprintf(shown, sizeof(shown), "\"%s\"", directory);
	snprintf(line, sizeof(line), "socket_dir = %s # shared\n", shown);
	EXPECT_TRUE(write_file(self, line, strlen(line)));
	EXPECT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ(shown, value_of(self, "socket_dir"));
	EXPECT_EQ(0, reopen(self, LIST("socket_dir=")));
	EXPECT_STREQ("", value_of(self, "socket_dir"));
	EXPECT_EQ(0, rmdir(directory));
}

TEST_F(settings, a_line_of_another_form_is_an_error)
{
	static const char *const lines[] = { "credits", "credits 7", "[memtug]", "= 7",
					     "max peers = 7" };

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		ASSERT_TRUE(write_file(self, lines[i], strlen(lines[i])));
		EXPECT_EQ(-EINVAL, reopen(self, NULL));
		EXPECT_IN(lines[i], memtug_last_error());
		EXPECT_IN(":1: ", memtug_last_error());
	}
}

TEST_F(settings, a_file_that_cannot_be_read_is_an_error)
{
	WRITE_FILE("credits=7\0credits=8");
	EXPECT_EQ(-EINVAL, reopen(self, NULL));
	EXPECT_IN("null bytes", memtug_last_error());
	self->options.settings_file = "/dev/zero";
	EXPECT_EQ(-EFBIG, reopen(self, NULL));
	self->options.settings_file = "/";
	EXPECT_EQ(-EISDIR, reopen(self, NULL));
	self->options.settings_file = "/proc/self/no.conf";
	EXPECT_EQ(-ENOENT, reopen(self, NULL));
	EXPECT_IN("/proc/self/no.conf", memtug_last_error());
}

TEST_F(settings, a_variable_names_the_file_unless_the_options_do)
{
	WRITE_FILE("credits=7");
	setenv("MEMTUG_SETTINGS_FILE", self->file, 1);
	self->options.settings_file = NULL;
	ASSERT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ("7", value_of(self, "credits"));
	EXPECT_STREQ("", self->warnings);
	self->options.settings_file = "";
	ASSERT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ("16", value_of(self, "credits"));
}

TEST_F(settings, variables_in_any_case_count_and_empty_ones_do_not)
{
	WRITE_FILE("credits=7");
	setenv("MEMTUG_CREDITS", "", 1);
	setenv("memtug_Max_Peers", "\"5\"\r", 1);
	ASSERT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ("7", value_of(self, "credits"));
	EXPECT_STREQ("5", value_of(self, "max_peers"));
}

TEST_F(settings, an_unknown_name_is_a_warning)
{
	WRITE_FILE("\ncredit = 'anything");
	setenv("MEMTUG_PATH", "cma", 1);
	ASSERT_EQ(0, reopen(self, LIST("colour=red", "credits=7")));
	EXPECT_IN(":2: unknown setting \"credit\"", self->warnings);
	EXPECT_IN("MEMTUG_PATH: unknown setting", self->warnings);
	EXPECT_IN("options: unknown setting \"colour\"", self->warnings);
	EXPECT_STREQ("7", value_of(self, "credits"));
}

TEST_F(settings, variables_of_the_tests_and_the_build_are_not_unknown)
{
	setenv("MEMTUG_TEST_SCALE", "5", 1);
	setenv("MEMTUG_VM_KVM", "0", 1);
	setenv("MEMTUG_CACHE", "/x", 1);
	setenv("MEMTUG_BUILD", "/x", 1);
	for (const char *const *name =
		     LIST("MEMTUG_RUN_WATCH", "MEMTUG_OWN_HEADERS", "MEMTUG_PREFIX",
			  "MEMTUG_LIBDIR", "MEMTUG_CFLAGS", "memtug_DIR");
	     *name; name++)
		setenv(*name, "x", 1);
	ASSERT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ("", self->warnings);
}

/* Opens an endpoint, and returns what that wrote to standard error. */
static const char *printed_by_open(STATE *self, const char *const *settings)
{
	int saved = dup(STDERR_FILENO), capture = memfd_create("stderr", 0), err;
	static char text[1024];

	dup2(capture, STDERR_FILENO);
	err = reopen(self, settings);
	fflush(stderr);
	dup2(saved, STDERR_FILENO);
	memset(text, 0, sizeof(text));
	return err || pread(capture, text, sizeof(text) - 1, 0) < 0 ? "(failed)" : text;
}

TEST_F(settings, with_no_callback_a_misspelt_variable_is_printed_once)
{
	const char *text;

	WRITE_FILE("from_a_later_release = 1\nspin_us = 1K\n");
	setenv("MEMTUG_EAGER_TRESHOLD", "64K", 1);
	EXPECT_STREQ("", printed_by_open(self, NULL));
	self->options.log = NULL;
	EXPECT_STREQ("", printed_by_open(self, LIST("log_level=error")));
	text = printed_by_open(self, NULL);
	EXPECT_IN("memtug: warning: environment variable MEMTUG_EAGER_TRESHOLD: unknown", text);
	EXPECT_IN(":2: spin_us: \"1K\" is read as 1024 us", text);
	EXPECT_EQ(NULL, strstr(text, "from_a_later_release"));
	EXPECT_STREQ("", printed_by_open(self, NULL));
}

TEST_F(settings, a_repeated_line_wins_with_a_warning)
{
	WRITE_FILE("credits=7\ncredits=8\n");
	ASSERT_EQ(0, reopen(self, NULL));
	EXPECT_STREQ("8", value_of(self, "credits"));
	EXPECT_IN(":2: credits is set twice", self->warnings);
}

TEST_F(settings, warnings_obey_the_log_level_wherever_it_is_set)
{
	WRITE_FILE("colour=red\nlog_level=error\n");
	ASSERT_EQ(0, reopen(self, LIST("shape=round")));
	EXPECT_STREQ("", self->warnings);
	ASSERT_EQ(0, reopen(self, LIST("log_level=warning")));
	EXPECT_IN("colour", self->warnings);
	WRITE_FILE("colour=red\n");
	ASSERT_EQ(0, reopen(self, LIST("log_level=none")));
	EXPECT_STREQ("", self->warnings);
}

TEST_F(settings, bad_structs_are_refused)
{
	struct {
		struct memtug_options known;
		uint64_t newer;
	} longer = { .known = { .size = sizeof(longer), .settings_file = "" }, .newer = 1 };

	EXPECT_EQ(-E2BIG, memtug_endpoint_open(&longer.known, &self->endpoint));
	longer.newer = 0;
	ASSERT_EQ(0, memtug_endpoint_open(&longer.known, &self->endpoint));
	EXPECT_EQ(-EINVAL, memtug_endpoint_setting(self->endpoint, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_endpoint_setting(self->endpoint, 0, &self->row));
	self->options.flags = 1u << 31;
	EXPECT_EQ(-EINVAL, reopen(self, NULL));
	self->options = (struct memtug_options){};
	EXPECT_EQ(-EINVAL, reopen(self, NULL));
}

TEST(paths_have_names)
{
	EXPECT_STREQ("mapped", memtug_path_name(MEMTUG_PATH_MAPPED));
	EXPECT_STREQ("device", memtug_path_name(MEMTUG_PATH_DEVICE));
	EXPECT_STREQ("cma", memtug_path_name(MEMTUG_PATH_CMA));
	EXPECT_STREQ("copy", memtug_path_name(MEMTUG_PATH_COPY));
	EXPECT_EQ(NULL, memtug_path_name(MEMTUG_PATH_COPY + 1));
	EXPECT_EQ(NULL, memtug_path_name(-1));
}

TEST_HARNESS_MAIN
