/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Changing user in a test. Each case has a thread of its own, so nothing needs changing back.
 */
#ifndef MEMTUG_TESTS_CREDS_H
#define MEMTUG_TESTS_CREDS_H

#include <kunit/test.h>
#include <linux/cred.h>

static inline void become(struct kunit *test, uid_t uid, gid_t gid, bool privileged)
{
	struct cred *cred = prepare_creds();

	KUNIT_ASSERT_NOT_NULL(test, cred);
	cred->uid = KUIDT_INIT(uid);
	cred->euid = cred->uid;
	cred->egid = KGIDT_INIT(gid);
	cred->cap_effective = privileged ? CAP_FULL_SET : CAP_EMPTY_SET;
	commit_creds(cred);
}

#endif
