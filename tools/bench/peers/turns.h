/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lets two jobs take turns on the same CPUs, so that whatever slows the machine slows them alike.
 * Each rank hands a byte to its twin in the other job through a FIFO, and sleeps until it comes back.
 * Both jobs must ask for as many turns. If one ends, the other goes on alone.
 */
#ifndef TURNS_H
#define TURNS_H

#include <stdbool.h>

/* Takes "--turns FOLDER first|second" off the front of the arguments, and says if it was there. */
bool turns_parse(int *argc, char ***argv);

/* Ends this rank's turn, if it has had one, and waits for the next. Does nothing without --turns. */
void turns_take(unsigned int rank);

#endif
