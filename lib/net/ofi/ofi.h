/* SPDX-License-Identifier: BSD-2-Clause */
/* The driver that runs conduits on libfabric. */
#ifndef NET_OFI_OFI_H
#define NET_OFI_OFI_H

#include "net/driver.h"

#ifdef HAVE_LIBFABRIC
extern const struct driver ofi_driver;
#define OFI_DRIVER (&ofi_driver)
#else
#define OFI_DRIVER NULL
#endif

#endif
