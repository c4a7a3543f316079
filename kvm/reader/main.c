/* kvmprof-reader: the confined child process that interprets every byte from one guest. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kvm/reader/ask.h"
#include "kvm/reader/disk-meter.h"
#include "kvm/reader/surveyor.h"
#include "src/base/encode.h"
#include "src/base/io.h"
#include "src/confine/child.h"
#include "src/confine/sandbox.h"

#define EXIT_USAGE 2
#define LEAST_MAPPED_SIZE (1 << 20)

/* Each flush wakes kvmprof, but a long batch must not look like silence. */
#define FLUSH_MS 20

/* Later questions would overwrite the answer. Returns: (transfer full): what it now borrows. */
static gpointer
keep (KpCursor *answer)
{
  gpointer copy = g_memdup2 (answer->data, answer->size);

  answer->data = copy;
  return copy;
}

typedef struct {
  KpStacker *stacker;
  KpDiskMeter *meter;
  KpSurveyor *surveyor;
} Workers;

static void
build_stack (const Workers *workers, const KpGuestSample *sample, GArray *frames)
{
  KpPacketSight sight;

  if (kp_sample_get_packets (sample, &sight)) {
    kp_surveyor_link_packets (workers->surveyor, &sight, MIN (sample->context, KP_N_WAYS), frames);
    return;
  }
  kp_stacker_build (workers->stacker, sample, frames);
  kp_surveyor_review_stack (workers->surveyor, frames);
}

static void
answer_sample (const Workers *workers, const KpGuestSample *sample, GArray *frames)
{
  switch (sample->kind) {
  case KP_SAMPLE_SIGHT:
    kp_disk_meter_add_sight (workers->meter, sample->snapshot, sample->snapshot_size);
    break;
  case KP_SAMPLE_POLL:
    if (kp_disk_meter_poll (workers->meter))
      kp_surveyor_poll (workers->surveyor);
    break;
  case KP_SAMPLE_ROUND:
    kp_surveyor_take_round (workers->surveyor);
    break;
  case KP_SAMPLE_LISTING:
  case KP_SAMPLE_LISTING_WITH_STACKS:
    kp_surveyor_list (workers->surveyor, sample->kind == KP_SAMPLE_LISTING_WITH_STACKS);
    break;
  default:
    build_stack (workers, sample, frames);
  }
}

static gboolean
answer_batch (KpLink *link, const Workers *workers, KpCursor batch, GError **error)
{
  G_GNUC_UNUSED g_autofree gpointer bytes = keep (&batch);
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  gint64 flush_us = kp_deadline_after (FLUSH_MS);
  KpGuestSample sample;

  while (kp_cursor_remaining (&batch) > 0) {
    if (!kp_message_read_sample (&batch, &sample, error))
      return FALSE;
    answer_sample (workers, &sample, g_array_set_size (frames, 0));
    kp_message_queue_stack (link, frames);
    if (g_get_monotonic_time () >= flush_us) {
      kp_link_flush (link, NULL);
      flush_us = kp_deadline_after (FLUSH_MS);
    }
  }
  return TRUE;
}

static gboolean
follow_guest (KpLink *link, const KpReaderConfig *config, GError **error)
{
  const KpMachine machine = kp_machine_behind (link);
  g_autoptr (KpTracker) tracker = kp_tracker_new (&machine);
  g_autoptr (KpNamer) namer = kp_namer_new (config, link, tracker, error);
  g_autoptr (KpStacker) stacker = kp_stacker_new (config, &machine, tracker, namer);
  g_autoptr (KpAdvisor) advisor = kp_advisor_new (config, link, tracker);
  g_autoptr (KpDiskMeter) meter = kp_disk_meter_new (&machine, tracker, link);
  g_autoptr (KpSurveyor) surveyor = kp_surveyor_new (config, &machine, tracker, stacker, link);
  KpCursor batch;

  if (namer == NULL)
    return FALSE;
  kp_link_queue (link, KP_MESSAGE_ATTACHED, NULL);
  /* The recording starts at the first NEXT, which waits only for an agent that the user chose. */
  if (config->symbols == KP_GUEST_SYMBOLS_AGENT || config->symbols == KP_GUEST_SYMBOLS_QEMU_GA)
    kp_namer_update (namer);
  kp_surveyor_prepare (surveyor);

  do {
    kp_namer_review (namer);
    kp_advisor_review (advisor, kp_stacker_get_tally (stacker), kp_namer_get_tally (namer));
    kp_ask_ahead (link, KP_MESSAGE_NEXT, 0, 0);
    kp_namer_pass_time (namer);
    if (!kp_ask_take_answer (link, &batch, error) ||
        !answer_batch (link, &(Workers){ stacker, meter, surveyor }, batch, error))
      return FALSE;
  } while (batch.size > 0);

  kp_namer_finish (namer);
  kp_advisor_review (advisor, kp_stacker_get_tally (stacker), kp_namer_get_tally (namer));
  kp_link_queue (link, KP_MESSAGE_FINISHED, NULL);
  return TRUE;
}

static gboolean
run (KpLink *link, GError **error)
{
  g_autoptr (GByteArray) hello = g_byte_array_new ();
  G_GNUC_UNUSED g_autofree gpointer strings = NULL;
  KpReaderConfig config;
  KpCursor answer;

  if (!kp_sandbox_enter (error)) {
    g_prefix_error (error, "The guest reader ");
    return FALSE;
  }
  kp_encode_string (hello, KP_VERSION);
  if (!kp_ask_with (link, KP_MESSAGE_HELLO, hello, &answer, error))
    return FALSE;
  strings = keep (&answer);
  return kp_message_read_config (&answer, &config, error) && follow_guest (link, &config, error);
}

int
main (void)
{
  GError *error = NULL;
  KpLink *link;
  int type;

  if (getsockopt (KP_CHILD_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type }) != 0) {
    fputs (KP_READER_NAME " " KP_VERSION ": Only kvmprof runs this program\n", stderr);
    return EXIT_USAGE;
  }

  /* Otherwise glibc keeps the room of symbol lists and BTF, which are needed only for a moment. */
  mallopt (M_MMAP_THRESHOLD, LEAST_MAPPED_SIZE);
  mallopt (M_TRIM_THRESHOLD, 8 * LEAST_MAPPED_SIZE);
  /* systemd and timeout(1) signal every process of a job; kvmprof still needs this one then. */
  (void) signal (SIGINT, SIG_IGN);
  (void) signal (SIGTERM, SIG_IGN);
  (void) signal (SIGPIPE, SIG_IGN);

  link = kp_link_new (KP_CHILD_FD);
  kp_link_accept_fds (link);
  if (!run (link, &error))
    kp_message_queue_failure (link, error);
  kp_link_drain (link, NULL);

  /* Exit handlers, such as a leak checker's, could not work in the sandbox. A failing status is
   * left to mean a failure that could not be reported. */
  _exit (EXIT_SUCCESS);
}
