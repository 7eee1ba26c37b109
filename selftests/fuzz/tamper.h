/* SPDX-License-Identifier: GPL-2.0 */
/* Real traffic between the victim and the rogue, and the rogue's damage to its shared memory. */
#ifndef SELFTESTS_TAMPER_H
#define SELFTESTS_TAMPER_H

/* Comes first in each input, and may mark some kinds. */
void tamper_begin(void);

/* Has the next record of some kind damaged before the victim reads it. */
void mark_a_kind(void);

/* Writes on the head of the rogue's lane, on the victim's doorbell, or anywhere. */
void scribble(void);

/* Plays the rest of the input. After @honest_steps, some steps are calls of @misbehave. */
void tamper_play(unsigned int honest_steps, void (*misbehave)(void));

#endif
