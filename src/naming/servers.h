/* Which debuginfod servers to ask for debug files. */
#pragma once

#include <glib.h>

/* Returns: (transfer full) (nullable): the addresses in DEBUGINFOD_URLS, joined by spaces. */
char *kp_servers_from_environment (void);

/* The same or, if there are none, those that the distribution has configured. Only a login shell
 * copies these into the variable, and sudo removes it again. */
char *kp_servers_find (void);
