/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Open MPI's mpirun sends variables whose names start with OMPI_ to other nodes. So where memtug exec
 * cannot give it options, it copies each MEMTUG_NAME to OMPI_MEMTUG_NAME, and ranks copy them back.
 */
#ifndef MPI_FORWARDED_H
#define MPI_FORWARDED_H

#define FORWARDED_ALIAS "OMPI_"
#define FORWARDED_PREFIX "MEMTUG_"

#endif
