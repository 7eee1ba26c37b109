/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Yama denies cross-memory attach to all but a process's ancestors, unless the process says more.
 */
#ifndef MEM_YAMA_H
#define MEM_YAMA_H

#include "config/config.h"

/* Lets in whom the ptracer setting names, for as long as the process lives. Failure is logged. */
void yama_permit(const struct config *config);

#endif
