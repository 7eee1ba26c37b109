// SPDX-License-Identifier: GPL-2.0
/* What reductions give: each type and operation, the order of operands, and bad arguments. */
#include <math.h>

#include "coll_case.h"
#include "harness.h"

#define COUNT 1500

PLAIN_FIXTURE(reduction)

static const int widths[] = { 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 2, 2, 0, 1, 1 };
static const struct {
	int type, fraction, bias;
} short_floats[] = {
	{ MEMTUG_HALF, 10, 15 },
	{ MEMTUG_BFLOAT16, 7, 127 },
	{ MEMTUG_FLOAT8_E4M3, 3, 7 },
	{ MEMTUG_FLOAT8_E5M2, 2, 15 },
};

/* The bits that stand for @value. It is 0, or in the range of normal numbers. */
static int64_t bits_in_type(double value, int type)
{
	for (size_t i = 0; value && i < ARRAY_SIZE(short_floats); i++) {
		int fraction = short_floats[i].fraction, exponent = ilogb(value);

		if (type == short_floats[i].type)
			return ((value < 0) << (8 * widths[type] - 1)) +
			       ((exponent + short_floats[i].bias - 1) << fraction) +
			       lrint(ldexp(fabs(value), fraction - exponent));
	}
	return (int64_t)value;
}

static void store_element(void *buffer, int index, int type, double number)
{
	char *to = (char *)buffer + index * widths[type];
	int64_t value = bits_in_type(number, type);

	if (type == MEMTUG_FLOAT)
		*(float *)to = (float)number;
	else if (type == MEMTUG_DOUBLE)
		*(double *)to = number;
	else if (widths[type] == 1)
		*(uint8_t *)to = value;
	else if (widths[type] == 2)
		*(uint16_t *)to = value;
	else if (widths[type] == 4)
		*(uint32_t *)to = value;
	else
		*(uint64_t *)to = value;
}

/* Every type holds these exactly, and a float their sums and products. */
static int64_t operand_of(int rank, int index)
{
	static const int values[] = { 1, -2, 3, -1, 2, -3, 1 };

	return values[(rank * (index / 7 + 1) + index) % 7];
}

static int64_t apply_reduction(int64_t a, int64_t b, int type, int reduction)
{
	bool is_unsigned = type <= MEMTUG_INT64 && type % 2 == 0;
	bool less = is_unsigned ? (uint64_t)a < (uint64_t)b : a < b;
	int64_t results[] = { a + b, a * b, less ? a : b, less ? b : a, a & b, a | b, a ^ b };

	return results[reduction == MEMTUG_AVERAGE ? MEMTUG_SUM : reduction];
}

static void check_pair(struct team_member *me, int type, int reduction, int count)
{
	static uint64_t send[COUNT], receive[COUNT], wanted[COUNT];

	for (int i = 0; i < count; i++) {
		int64_t result = operand_of(0, i);

		for (int rank = 1; rank < me->size; rank++)
			result = apply_reduction(result, operand_of(rank, i), type, reduction);
		store_element(wanted, i, type,
			      (double)result / (reduction == MEMTUG_AVERAGE ? me->size : 1));
		store_element(send, i, type, (double)operand_of(me->rank, i));
	}
	MUST(memtug_allreduce(me->group, send, receive, count, type, reduction));
	if (!same(wanted, receive, count * widths[type]))
		FAIL("Type %d, reduction %d, count %d", type, reduction, count);
}

static bool applies(int reduction, int type)
{
	if (type <= MEMTUG_INT64)
		return reduction <= MEMTUG_XOR;
	return type != MEMTUG_OPAQUE && (reduction <= MEMTUG_MAX || reduction == MEMTUG_AVERAGE);
}

static void check_pairs(struct team_member *me)
{
	for (int type = 0; type <= MEMTUG_FLOAT8_E5M2; type++) {
		for (int op = 0; op <= MEMTUG_AVERAGE; op++) {
			if (!applies(op, type))
				continue;
			check_pair(me, type, op, 3);
			check_pair(me, type, op, COUNT);
		}
	}
}

TEST_F(reduction, every_type_and_operation_works)
{
	team_run(&(struct team){ .size = 3, .settings = COLL_SMALL_BUFFERS }, check_pairs);
}

TEST_F(reduction, every_type_and_operation_works_across_nodes)
{
	team_run(&(struct team){ .size = 4,
				 .settings = COLL_SMALL_BUFFERS,
				 .place = place_round_robin },
		 check_pairs);
}

/* Long enough for several fragments, even of 8-bit floats. The average of 1 to 3 is 2. */
static void average_in_parts(struct team_member *me)
{
	enum {
		BLOCK = 10 * COUNT
	};
	static const int types[] = { MEMTUG_FLOAT, MEMTUG_FLOAT8_E4M3, MEMTUG_FLOAT8_E5M2 };
	static float send[3 * BLOCK], receive[BLOCK], wanted[BLOCK];

	for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
		int type = types[t];

		for (int i = 0; i < 3 * BLOCK; i++) {
			store_element(send, i, type, (me->rank + 1) << i % 5);
			store_element(wanted, i % BLOCK, type, 2 << i % 5);
		}
		memset(receive, 0, sizeof(receive));
		MUST(memtug_reduce_scatter(me->group, send, receive, BLOCK, type, MEMTUG_AVERAGE));
		CHECK(same(wanted, receive, BLOCK * widths[type]));
		memset(receive, 0, sizeof(receive));
		MUST(memtug_reduce(me->group, send, receive, BLOCK, type, MEMTUG_AVERAGE, 2));
		CHECK(me->rank != 2 || same(wanted, receive, BLOCK * widths[type]));
	}
}

TEST_F(reduction, averages_are_divided_once_in_any_topology)
{
	struct team team = { .size = 3, .settings = COLL_SMALL_BUFFERS };

	team_run(&team, average_in_parts);
	team.place = place_round_robin;
	team_run(&team, average_in_parts);
}

static void check_scalar(struct team_member *me)
{
	CHECK(!strcmp("scalar", group_info(me->group).kernels));
	check_pair(me, MEMTUG_HALF, MEMTUG_SUM, COUNT);
}

static void ask_for_foreign_kernels(struct team_member *me)
{
	CHECK_ERROR(-EINVAL, "cannot run", memtug_group_create(me->job, NULL, 0, NULL, &me->group));
}

TEST_F(reduction, the_setting_chooses_kernels_that_the_cpu_has)
{
#ifdef __aarch64__
	const char *foreign = "reduce_kernels=avx2";
#else
	const char *foreign = "reduce_kernels=neon";
#endif

	team_run(&(struct team){ .size = 2, .settings = "reduce_kernels=scalar" }, check_scalar);
	team_run(&(struct team){ .size = 1, .settings = foreign, .ungrouped = true },
		 ask_for_foreign_kernels);
}

/* Adding 1 to the big number changes nothing in its own type. */
static void add_ones(struct team_member *me)
{
	static uint16_t buffer[COUNT], wanted[COUNT];

	for (size_t t = 0; t < ARRAY_SIZE(short_floats); t++) {
		int type = short_floats[t].type, big = 2 << short_floats[t].fraction;

		for (int count = 1; count <= COUNT; count += COUNT - 1) {
			for (int i = 0; i < count; i++) {
				store_element(buffer, i, type, me->rank ? 1 : big);
				store_element(wanted, i, type, big + me->size - 1);
			}
			MUST(memtug_allreduce(me->group, buffer, buffer, count, type, MEMTUG_SUM));
			CHECK(same(wanted, buffer, count * widths[type]));
		}
	}
}

static struct memtug_place place_one_apart(int rank)
{
	return (struct memtug_place){ .node = rank < 2 ? 0 : rank };
}

TEST_F(reduction, short_floats_are_accumulated_in_float)
{
	team_run(&(struct team){ .size = 5 }, add_ones);
	team_run(&(struct team){ .size = 5, .place = place_one_apart }, add_ones);
}

/* Of such different sizes that any other order gives other bits. */
static double order_sensitive_float(int rank, int index)
{
	uint64_t state = rank * COUNT + index, bits = random_next(&state);

	return ldexp((double)(int32_t)bits, (int)(bits >> 32 & 31));
}

static void sum_order_sensitive(struct team_member *me)
{
	static double send[COUNT], receive[COUNT], wanted[COUNT];
	double *mapped;

	MUST(memtug_memory_alloc(me->endpoint, sizeof(send), NULL, (void **)&mapped));
	for (int i = 0; i < COUNT; i++) {
		send[i] = mapped[i] = order_sensitive_float(me->rank, i) / 3;
		for (int rank = 0; rank < me->size; rank++)
			wanted[i] += order_sensitive_float(rank, i) / 3;
	}
	for (int count = 4; count <= COUNT; count *= 7) {
		MUST(memtug_allreduce(me->group, send, receive, count, MEMTUG_DOUBLE, MEMTUG_SUM));
		CHECK(same(wanted, receive, count * sizeof(double)));
		MUST(memtug_allreduce(me->group, mapped, receive, count, MEMTUG_DOUBLE,
				      MEMTUG_SUM));
		CHECK(same(wanted, receive, count * sizeof(double)));
	}
}

static struct memtug_place place_by_parity(int rank)
{
	return (struct memtug_place){ .package = rank % 2, .numa = rank % 2, .cache = rank % 4 };
}

TEST_F(reduction, floats_are_summed_as_by_a_serial_loop_in_any_topology)
{
	team_run(&(struct team){ .size = 4, .settings = COLL_SMALL_BUFFERS }, sum_order_sensitive);
	team_run(&(struct team){ .size = 7,
				 .settings = COLL_SMALL_BUFFERS,
				 .place = place_by_parity },
		 sum_order_sensitive);
}

static void sum_into_the_record(struct team_member *me)
{
	double(*record)[COUNT] = (void *)me->team->arg;

	for (int i = 0; i < COUNT; i++)
		record[me->rank][i] = order_sensitive_float(me->rank, i) / 3;
	/* The members come in another order each time. */
	usleep(1000 * (getpid() * 7919 % 10));
	MUST(memtug_allreduce(me->group, record[me->rank], record[me->rank], COUNT, MEMTUG_DOUBLE,
			      MEMTUG_SUM));
}

TEST_F(reduction, floats_are_the_same_on_every_rank_and_in_every_run_across_nodes)
{
	double(*record)[COUNT] = shared(sizeof(*record) * 14);
	struct team team = { .size = 7, .place = place_one_apart, .arg = record };

	team_run(&team, sum_into_the_record);
	team.arg = record + 7;
	team.settings = COLL_SMALL_BUFFERS;
	team_run(&team, sum_into_the_record);
	for (int i = 1; i < 14; i++)
		EXPECT_TRUE(same(record[0], record[i], sizeof(*record)));
}

static void check_same_everywhere(struct team_member *me, const void *result, size_t length)
{
	static char all[4 * COUNT * sizeof(double)];

	MUST(memtug_allgather(me->group, result, all, length));
	for (int rank = 0; rank < me->size; rank++)
		CHECK(same(all + rank * length, result, length));
}

/* Rounds upwards, and flushes subnormals to zero. Returns whether that was so already. */
static bool set_odd_modes(void)
{
	unsigned long before = 0, odd = 0;

#if defined(__SSE2_MATH__)
	before = __builtin_ia32_stmxcsr();
	odd = 0xc040;
	__builtin_ia32_ldmxcsr(before | odd);
#elif defined(__aarch64__)
	__asm__ volatile("mrs %0, fpcr" : "=r"(before));
	odd = 0x1400000;
	__asm__ volatile("msr fpcr, %0" : : "r"(before | odd));
#endif
	return (before & odd) == odd;
}

/* By @index: a sum that has to be rounded, subnormals, NaNs of each rank's own, and zeroes. */
static uint64_t awkward_double(int rank, int index)
{
	uint64_t sign = (uint64_t)(rank % 2) << 63;
	uint64_t bits[] = { rank ? UINT64_C(0x3000000000000001) : UINT64_C(0x3ff0000000000000),
			    1 + rank, sign | (UINT64_C(0x7ff8000000000001) + rank), sign };

	return bits[index % 4];
}

static void choose_kernels_by_rank(int rank)
{
	SYS(setenv("MEMTUG_REDUCE_KERNELS", rank % 2 ? "auto" : "scalar", 1));
}

static void reduce_awkward_values(struct team_member *me)
{
	static uint64_t send[COUNT], receive[COUNT];

	for (int i = 0; i < COUNT; i++)
		send[i] = awkward_double(me->rank, i);
	if (me->rank == 1)
		set_odd_modes();
	for (int type = MEMTUG_FLOAT; type <= MEMTUG_FLOAT8_E5M2; type++) {
		for (int op = MEMTUG_SUM; op <= MEMTUG_AVERAGE; op++) {
			for (int words = 4; applies(op, type) && words <= COUNT; words *= 17) {
				MUST(memtug_allreduce(me->group, send, receive,
						      words * 8 / widths[type], type, op));
				check_same_everywhere(me, receive, words * sizeof(*receive));
			}
		}
	}
	CHECK(me->rank != 1 || set_odd_modes());
}

static void reduce_natively(struct team_member *me)
{
	static const uint64_t nan = UINT64_C(0xfff80000000007a2);
	static uint64_t words[COUNT];
	bool rounds_up;

	set_odd_modes();
	rounds_up = set_odd_modes();
	for (int count = 2; count <= COUNT; count *= 17) {
		for (int i = 0; i < count; i++)
			words[i] = i % 2 && me->rank == 1 ? nan : awkward_double(me->rank, 0);
		MUST(memtug_allreduce(me->group, words, words, count, MEMTUG_DOUBLE, MEMTUG_SUM));
		for (int i = 0; i < count; i++)
			CHECK_EQ(i % 2 ? nan :
					 awkward_double(0, 0) +
						 (uint64_t)rounds_up * (me->size - 1),
				 words[i]);
	}
}

TEST(a_native_group_keeps_the_callers_modes_and_nans)
{
	struct team team = { .size = 3,
			     .group_flags = MEMTUG_GROUP_NATIVE_FLOAT,
			     .before_joining = choose_kernels_by_rank };

	test_begin();
	team_run(&team, reduce_natively);
}

TEST_F(reduction, members_get_the_same_bits_whatever_their_kernels_and_modes)
{
	struct team team = { .size = 3, .before_joining = choose_kernels_by_rank };

	team_run(&team, reduce_awkward_values);
	team.place = place_round_robin;
	team_run(&team, reduce_awkward_values);
}

static void add_with_bias(void *left, const void *right, uint64_t count, void *arg)
{
	for (uint64_t i = 0; i < count; i++)
		((int32_t *)left)[i] += ((const int32_t *)right)[i] + *(int *)arg;
}

static void reduce_with_bias(struct team_member *me)
{
	static int32_t words[COUNT];

	for (uint64_t count = 1; count <= COUNT; count *= 11) {
		MUST(memtug_collective_run(me->group,
					   &(struct memtug_collective){
						   .size = sizeof(struct memtug_collective),
						   .kind = MEMTUG_ALLREDUCE,
						   .send = words,
						   .receive = words,
						   .count = count,
						   .type = MEMTUG_INT32,
						   .reduction = MEMTUG_USER,
						   .combine = add_with_bias,
						   .combine_arg = &me->rank }));
		check_same_everywhere(me, words, count * sizeof(*words));
	}
}

TEST_F(reduction, members_get_the_same_bits_from_a_function_that_differs_between_them)
{
	team_run(&(struct team){ .size = 3 }, reduce_with_bias);
	team_run(&(struct team){ .size = 4, .place = place_round_robin }, reduce_with_bias);
}

/* Takes the first byte from the left, the last from the right, and sums those between. */
static void splice_elements(void *left, const void *right, uint64_t count, void *arg)
{
	uint32_t width = *(uint32_t *)arg;

	for (uint64_t i = 0; i < count * width; i++) {
		unsigned char *byte = (unsigned char *)left + i;

		if (i % width)
			*byte = ((const unsigned char *)right)[i] +
				(i % width < width - 1 ? *byte : 0);
	}
}

static void reduce_opaque(struct team_member *me)
{
	static const uint32_t sizes[] = { 3, 24, 1000, MEMTUG_WIDTH_MAX };

	for (int i = 0; i < 8; i++) {
		uint32_t width = sizes[i / 2];
		bool scans = i % 2;
		uint64_t count = 40000 / width, length = count * width;
		unsigned char *buffer = noise_copy(me->rank, length),
			      *wanted = noise_copy(0, length);
		struct memtug_collective collective = {
			.size = sizeof(collective),
			.kind = scans ? MEMTUG_SCAN : MEMTUG_ALLREDUCE,
			.send = buffer,
			.receive = buffer,
			.count = count,
			.type = MEMTUG_OPAQUE,
			.reduction = MEMTUG_USER,
			.width = width,
			.combine = splice_elements,
			.combine_arg = &width,
		};

		for (int rank = 1; rank < (scans ? me->rank + 1 : me->size); rank++)
			splice_elements(wanted, noise(rank), count, &width);
		MUST(memtug_collective_run(me->group, &collective));
		CHECK(same(wanted, buffer, length));
	}
}

TEST_F(reduction, a_users_function_gets_whole_elements_of_any_width_in_rank_order)
{
	noise(0);
	team_run(&(struct team){ .size = 3, .settings = COLL_SMALL_BUFFERS }, reduce_opaque);
	team_run(&(struct team){ .size = 4,
				 .settings = COLL_SMALL_BUFFERS,
				 .place = place_in_threes },
		 reduce_opaque);
	team_run(&(struct team){ .size = 7,
				 .settings = COLL_SMALL_BUFFERS,
				 .place = place_round_robin },
		 reduce_opaque);
}

static void check_refused(struct team_member *me, const struct memtug_collective *bad, int err,
			  const char *why)
{
	struct memtug_group *group;
	int word = 0;

	MUST(memtug_group_duplicate(me->group, &group));
	if (me->rank)
		CHECK_ERROR(-ECONNABORTED, "member 0",
			    memtug_allreduce(group, &word, &word, 1, MEMTUG_INT32, MEMTUG_SUM));
	else
		CHECK_ERROR(err, why, memtug_collective_run(group, bad));
	MUST(memtug_barrier(me->group));
	memtug_group_destroy(group);
}

#define REFUSE(err, why, ...)                        \
	do {                                         \
		struct memtug_collective bad = good; \
		__VA_ARGS__;                         \
		check_refused(me, &bad, err, why);   \
	} while (0)

static void pass_bad_arguments(struct team_member *me)
{
	int words[4] = {};
	const struct memtug_collective good = {
		.size = sizeof(good),
		.kind = MEMTUG_ALLREDUCE,
		.send = words,
		.receive = words + 2,
		.count = 2,
		.type = MEMTUG_INT32,
	};

	REFUSE(-EINVAL, "size", bad.size = 4);
	REFUSE(-EINVAL, "collective 16", bad.kind = MEMTUG_ALLTOALLV + 1);
	REFUSE(-EINVAL, "type -1", bad.type = -1);
	REFUSE(-EINVAL, "type 15", bad.type = MEMTUG_FLOAT8_E5M2 + 1);
	REFUSE(-EINVAL, "reduction 9", bad.reduction = MEMTUG_AVERAGE + 1);
	REFUSE(-EINVAL, "average does not apply to int32", bad.reduction = MEMTUG_AVERAGE);
	REFUSE(-EINVAL, "or does not apply to float8_e4m3", bad.type = MEMTUG_FLOAT8_E4M3,
	       bad.reduction = MEMTUG_OR);
	REFUSE(-EINVAL, "xor does not apply to float", bad.type = MEMTUG_FLOAT,
	       bad.reduction = MEMTUG_XOR);
	REFUSE(-EINVAL, "sum does not apply to opaque", bad.type = MEMTUG_OPAQUE, bad.width = 4);
	REFUSE(-EINVAL, "width", bad.type = MEMTUG_OPAQUE, bad.width = MEMTUG_WIDTH_MAX + 1);
	REFUSE(-EINVAL, "function", bad.reduction = MEMTUG_USER);
	REFUSE(-EINVAL, "root 2", bad.kind = MEMTUG_REDUCE, bad.root = 2);
	REFUSE(-EINVAL, "root -1", bad.kind = MEMTUG_GATHER, bad.root = -1);
	REFUSE(-EINVAL, "overlap", bad.receive = words + 1);
	REFUSE(-EINVAL, "overlap", bad.kind = MEMTUG_ALLGATHER, bad.send = words + 2,
	       bad.receive = words);
	REFUSE(-EFAULT, "send buffer", bad.send = NULL);
	REFUSE(-EFAULT, "receive buffer", bad.receive = NULL);
	REFUSE(-EOVERFLOW, "too many", bad.count = UINT64_C(1) << 62);
	REFUSE(-EOVERFLOW, "wraps", bad.send = (void *)(UINTPTR_MAX - 3));
}

TEST_F(reduction, one_members_bad_arguments_are_an_error_on_all)
{
	team_run(&(struct team){ .size = 2 }, pass_bad_arguments);
}

TEST_HARNESS_MAIN
