/* SPDX-License-Identifier: BSD-2-Clause */
/* A settings file as lines of UTF-8, however an editor saved it. */
#ifndef CONFIG_FILE_H
#define CONFIG_FILE_H

/* Reads all of the file into a string for the caller to free. The error text omits @path. */
int config_file_read(const char *path, char **text);

/* Cuts the next line off *@rest, in place. Null after the last. */
char *config_file_line(char **rest);

#endif
