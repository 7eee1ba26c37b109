/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors. */
#ifndef PROVIDER_AV_H
#define PROVIDER_AV_H

#include "endpoint.h"

int av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result, void *context);

/* Gives the endpoint a struct conn for each name, now and later. The caller holds the lock. */
int av_attach(struct fid *fid, struct endpoint *endpoint);
void av_detach(struct endpoint *endpoint);

#endif
