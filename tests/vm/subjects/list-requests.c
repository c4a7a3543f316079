/* Prints each disk request that a profile has a stack for, as a line of JSON.
 *
 *   list-requests PROFILE */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/analysis/disks.h"
#include "src/profile/load.h"

int
main (int argc, char **argv)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GMappedFile) file = argc == 2 ? g_mapped_file_new (argv[1], FALSE, NULL) : NULL;
  g_autoptr (GBytes) bytes = file != NULL ? g_mapped_file_get_bytes (file) : NULL;
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;
  const GArray *events;

  if (bytes == NULL)
    errx (2, "usage: list-requests PROFILE");
  profile = kp_profile_load (bytes, &error);
  all = profile != NULL ? kp_selection_new (profile, &(KpFilter){ 0 }, &error) : NULL;
  if (all == NULL)
    errx (EXIT_FAILURE, "%s", error->message);

  events = kp_profile_get_events (profile);
  for (guint i = 0; i < events->len; i++) {
    const KpEvent *event = &g_array_index (events, KpEvent, i);
    const char *process;

    if (event->kind != KP_EVENT_IO || event->request.offset == KP_NO_OFFSET)
      continue;
    process = kp_submitter_find (all, event->stack);
    printf ("{\"disk\": %u, \"op\": \"%s\", \"offset\": %" G_GUINT64_FORMAT
            ", \"ns\": %" G_GUINT64_FORMAT ", \"process\": \"%s\"}\n",
            event->request.disk, kp_disk_op_name (event->request.op), event->request.offset,
            event->weight_ns, process != NULL ? process : "");
  }
  return EXIT_SUCCESS;
}
