#include "host/unwinder/handover.h"

#include <fcntl.h>

#include "host/unwinder/wire.h"
#include "src/base/file.h"
#include "src/symbols/build-id.h"

/* A reply can arrive before its errand has reported back. */
#define MAX_UNFINISHED 8

typedef struct {
  KpLink *link;
  KpBinary *binary; /* (nullable) */
  char *path;       /* (nullable) */
} Handover;

static void
send_file (gpointer data)
{
  const Handover *self = data;

  if (self->binary != NULL)
    kp_link_attach_fd (self->link, kp_binary_open (self->binary));
  else if (self->path != NULL)
    kp_link_attach_fd (self->link, kp_file_open_regular (self->path, NULL));
  kp_link_queue (self->link, KP_UNWINDER_FILE, NULL);
  kp_link_drain (self->link, NULL);
  /* If it wasn't sent, it must still be closed on this thread. */
  kp_link_attach_fd (self->link, -1);
}

static void
handover_free (gpointer data)
{
  Handover *self = data;

  kp_link_free (self->link);
  kp_binary_unref (self->binary);
  g_free (self->path);
  g_free (self);
}

static gboolean
hand_over (KpErrands *errands, KpLink *link, KpBinary *binary, const char *path, GError **error)
{
  static const KpErrand errand = { send_file, NULL, handover_free };
  Handover *self;
  int fd;

  if (kp_errands_count (errands) >= MAX_UNFINISHED)
    return kp_fail (error, KP_ERROR_LIMIT, "it asked for many files at once");
  fd = fcntl (kp_link_get_fd (link), F_DUPFD_CLOEXEC, 0);
  if (fd < 0)
    return kp_fail_errno (error, "cannot send it a file");
  self = g_new (Handover, 1);
  *self = (Handover){ kp_link_new (fd), binary != NULL ? kp_binary_ref (binary) : NULL,
                      g_strdup (path) };
  kp_errands_add (errands, &errand, self);
  return TRUE;
}

gboolean
kp_hand_over_binary (KpErrands *errands, KpLink *link, KpBinary *binary, GError **error)
{
  return hand_over (errands, link, binary, NULL, error);
}

gboolean
kp_hand_over_debug_file (KpErrands *errands, KpLink *link, const char *build_id, GError **error)
{
  g_autofree char *path = kp_build_id_locate_debug_file ("", build_id);

  if (path == NULL)
    return kp_fail (error, KP_ERROR_MALFORMED, "it asked for a debug file without a build ID");
  return hand_over (errands, link, NULL, path, error);
}
