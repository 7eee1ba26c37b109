/* SPDX-License-Identifier: BSD-2-Clause */
/* What Open MPI exports beyond MPI's interface, for code that is built without its internal headers. */
#ifndef MPI_OMPI_SYMBOLS_H
#define MPI_OMPI_SYMBOLS_H

#include <stdbool.h>

void opal_progress(void);
extern bool opal_progress_yield_when_idle;

/* Parameters that not every build has. */
extern bool ompi_async_mpi_init __attribute__((__weak__));
extern bool ompi_ftmpi_enabled __attribute__((__weak__));

#endif
