/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tracepoints. They name a region by its id, and take only numbers: a BPF program can follow a
 * pointer argument, and one to a region or a request would lead to a cookie.
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM memtug

#if !defined(MEMTUG_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define MEMTUG_TRACE_H

#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(memtug_register,
	    TP_PROTO(u64 id, u32 flags, u64 length, u64 pinned),
	    TP_ARGS(id, flags, length, pinned),
	    TP_STRUCT__entry(__field(u64, id)
			     __field(u64, length)
			     __field(u64, pinned)
			     __field(u32, flags)),
	    TP_fast_assign(__entry->id = id;
			   __entry->length = length;
			   __entry->pinned = pinned;
			   __entry->flags = flags;),
	    TP_printk("id=%llu flags=%#x length=%llu pinned=%llu",
		      __entry->id, __entry->flags, __entry->length, __entry->pinned)
);

TRACE_EVENT(memtug_end,
	    TP_PROTO(u64 id),
	    TP_ARGS(id),
	    TP_STRUCT__entry(__field(u64, id)),
	    TP_fast_assign(__entry->id = id;),
	    TP_printk("id=%llu", __entry->id)
);

/* The id is 0 if the request was refused before it had the region. */
TRACE_EVENT(memtug_copy,
	    TP_PROTO(u64 id, u32 flags, u64 length, u64 copied, int result),
	    TP_ARGS(id, flags, length, copied, result),
	    TP_STRUCT__entry(__field(u64, id)
			     __field(u64, length)
			     __field(u64, copied)
			     __field(u32, flags)
			     __field(int, result)),
	    TP_fast_assign(__entry->id = id;
			   __entry->length = length;
			   __entry->copied = copied;
			   __entry->flags = flags;
			   __entry->result = result;),
	    TP_printk("id=%llu flags=%#x length=%llu copied=%llu result=%d",
		      __entry->id, __entry->flags, __entry->length, __entry->copied,
		      __entry->result)
);

TRACE_EVENT(memtug_map,
	    TP_PROTO(u64 id, u32 flags, u64 offset, u64 length),
	    TP_ARGS(id, flags, offset, length),
	    TP_STRUCT__entry(__field(u64, id)
			     __field(u64, offset)
			     __field(u64, length)
			     __field(u32, flags)),
	    TP_fast_assign(__entry->id = id;
			   __entry->offset = offset;
			   __entry->length = length;
			   __entry->flags = flags;),
	    TP_printk("id=%llu flags=%#x offset=%llu length=%llu",
		      __entry->id, __entry->flags, __entry->offset, __entry->length)
);

/* A result other than 0 is why the access got scratch pages, or SIGBUS. */
TRACE_EVENT(memtug_fault,
	    TP_PROTO(u64 id, unsigned long page, unsigned long filled, int result),
	    TP_ARGS(id, page, filled, result),
	    TP_STRUCT__entry(__field(u64, id)
			     __field(unsigned long, page)
			     __field(unsigned long, filled)
			     __field(int, result)),
	    TP_fast_assign(__entry->id = id;
			   __entry->page = page;
			   __entry->filled = filled;
			   __entry->result = result;),
	    TP_printk("id=%llu page=%lu filled=%lu result=%d",
		      __entry->id, __entry->page, __entry->filled, __entry->result)
);

/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
