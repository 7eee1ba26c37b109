/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a name may be, and how a process shows its names to a monitor.
 *
 * For each name it keeps an empty memfd, which /proc/PID/fd shows under a label that holds the name.
 * So the kernel decides who may look, and the label goes with the process. This file keeps no state,
 * and the tool includes it.
 */
#ifndef SHM_NAME_LABEL_H
#define SHM_NAME_LABEL_H

#include <stdbool.h>
#include <stdint.h>

/* A label is this, the letter of an enum name_kind, a colon and the name. */
#define NAME_LABEL "memtug-name:"

/* Each kind has names of its own. */
enum name_kind {
	NAME_SERVER = 'L',
	NAME_PUBLISHER = 'P',
	NAME_SUBSCRIBER = 'S',
};

/* Whether @text is well-formed UTF-8 with no control character, and so safe to print. */
static inline bool name_is_text(const char *text)
{
	static const uint32_t lowest[] = { ' ', 0xa0, 0x800, 0x10000 };

	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		int more = *at < 0x80 ? 0 : *at < 0xe0 ? 1 : *at < 0xf0 ? 2 : 3;
		uint32_t code = more ? *at & (0x3f >> more) : *at;

		if ((*at & 0xc0) == 0x80 || *at++ > 0xf4)
			return false;
		for (int i = 0; i < more; i++, at++) {
			if ((*at & 0xc0) != 0x80)
				return false;
			code = code << 6 | (*at & 0x3f);
		}
		if (code < lowest[more] || code == 0x7f || code > 0x10ffff || code >> 11 == 0x1b)
			return false;
	}
	return true;
}

#endif
