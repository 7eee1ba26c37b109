/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether this process runs the very build of Open MPI that the components were compiled for.
 *
 * Open MPI's internal structs change between releases and with the options of configure, and no
 * version number shows all of that.
 */
#ifndef MPI_OMPI_BUILD_H
#define MPI_OMPI_BUILD_H

/* Why the components must not run here, or null. It touches none of Open MPI's data. */
const char *build_obstacle(void);

#endif
