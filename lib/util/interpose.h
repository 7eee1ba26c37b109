/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Making a library that we have loaded, such as libfabric, behave in the process as we do.
 *
 * Such a library opens and accepts sockets deep inside its calls, without close-on-exec, and has no
 * way to name them. Searching the process for them would race with fork() and exec(), and could
 * take the program's for its. So the library's own table of imports is pointed at wrappers. No other
 * object in the process is changed. No call here works in a statically linked program.
 */
#ifndef UTIL_INTERPOSE_H
#define UTIL_INTERPOSE_H

#include <stdbool.h>

/* From now on, the sockets and epoll sets of dlopen()'s @handle are close-on-exec and above 2. */
void interpose_descriptors(void *handle);

/* The same, and guard_private_sockets() applies to @handle. It serves one library, once. */
void interpose_private_descriptors(void *handle);

/*
 * Has @hook called at exit, after the program's exit handlers and just before the destructors of
 * @handle. It serves one library. Returns whether it could.
 */
bool interpose_destructor(void *handle, void (*hook)(void));

extern _Thread_local unsigned int private_sockets_depth;

static inline void private_sockets_end(const unsigned int *before)
{
	private_sockets_depth = *before;
}

/* The sockets that this thread has such a library make in this block are closed on fork too. */
#define guard_private_sockets()         \
	const unsigned int depth_before \
		__attribute__((cleanup(private_sockets_end), unused)) = private_sockets_depth++

#endif
