#include "src/naming/servers.h"

#include <elfutils/debuginfod.h>
#include <glob.h>

#define CONFIGURATION_FILES "/etc/debuginfod/*.urls"

/* Returns: (transfer full) (nullable): NULL if @text is blank. */
static char *
join_addresses (const char *text)
{
  g_autofree char *joined = g_strstrip (g_strdelimit (g_strdup (text), "\t\r\n", ' '));

  return joined[0] != '\0' ? g_steal_pointer (&joined) : NULL;
}

char *
kp_servers_from_environment (void)
{
  const char *text = g_getenv (DEBUGINFOD_URLS_ENV_VAR);

  return text != NULL ? join_addresses (text) : NULL;
}

static void
append_addresses (GString *addresses, const char *path)
{
  g_autofree char *text = NULL;
  g_auto (GStrv) lines = NULL;

  if (!g_file_get_contents (path, &text, NULL, NULL))
    return;
  lines = g_strsplit (text, "\n", -1);
  /* An administrator may have commented a server out. */
  for (char **line = lines; *line != NULL; line++)
    if (g_strchug (*line)[0] != '#')
      g_string_append_printf (addresses, " %s", *line);
}

char *
kp_servers_find (void)
{
  char *chosen = kp_servers_from_environment ();
  g_autoptr (GString) addresses = g_string_new (NULL);
  glob_t files = { 0 };

  if (chosen != NULL)
    return chosen;
  if (glob (CONFIGURATION_FILES, 0, NULL, &files) == 0)
    for (gsize i = 0; i < files.gl_pathc; i++)
      append_addresses (addresses, files.gl_pathv[i]);
  globfree (&files);
  return join_addresses (addresses->str);
}
