#include "kvm/reader/reader.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "kvm/reader/flat.h"
#include "kvm/reader/namer.h"
#include "kvm/reader/sandbox.h"
#include "src/base/io.h"

gboolean
kp_guest_reader_is_requested (int argc, char **argv)
{
  return argc == 2 && g_str_equal (argv[1], KP_READER_ARGUMENT);
}

static void
build_stack (KpNamer *namer, const KpGuestSample *sample, GArray *frames)
{
  if (!sample->in_guest)
    return;
  kp_flat_stack_append (frames, kp_namer_update (namer), sample->ip_gva);
  if (kp_gva_is_kernel (sample->ip_gva))
    kp_namer_count (namer, &g_array_index (frames, KpFrame, frames->len - 1));
}

static gboolean
answer_samples (KpLink *samples, KpNamer *namer, GError **error)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  KpGuestSample sample;
  KpMessage message;

  while (kp_link_receive (samples, &message, KP_NO_DEADLINE, error)) {
    if (message.type == KP_MESSAGE_FINISH) {
      kp_namer_finish (namer);
      kp_link_queue (samples, KP_MESSAGE_FINISHED, NULL);
      return TRUE;
    }
    if (!kp_message_read_sample (&message.body, &sample, error))
      break;
    g_array_set_size (frames, 0);
    build_stack (namer, &sample, frames);
    kp_message_queue_stack (samples, frames);
  }
  return FALSE;
}

static gboolean
run (KpLink *samples, KpLink *broker, GError **error)
{
  g_autoptr (KpNamer) namer = NULL;
  g_autofree guint8 *start = NULL;
  KpReaderConfig config;
  KpMessage message;

  if (!kp_sandbox_enter (error)) {
    g_prefix_error (error, "The guest reader ");
    return FALSE;
  }
  if (!kp_link_receive (samples, &message, KP_NO_DEADLINE, error))
    return FALSE;

  /* The configuration borrows its strings from this copy. */
  message.body.data = start = g_memdup2 (message.body.data, message.body.size);
  if (!kp_message_read_start (&message.body, &config, error))
    return FALSE;

  namer = kp_namer_new (&config, samples, broker, error);
  if (namer == NULL)
    return FALSE;
  kp_link_queue (samples, KP_MESSAGE_STARTED, NULL);

  kp_namer_update (namer);
  return answer_samples (samples, namer, error);
}

int
kp_guest_reader_main (void)
{
  KpLink *samples = kp_link_new (KP_READER_SAMPLE_FD);
  KpLink *broker = kp_link_new (KP_READER_BROKER_FD);
  GError *error = NULL;

  /* systemd and timeout(1) signal every process of a job; kvmprof still needs this one then. */
  (void) signal (SIGINT, SIG_IGN);
  (void) signal (SIGTERM, SIG_IGN);
  (void) signal (SIGPIPE, SIG_IGN);
  prctl (PR_SET_NAME, KP_READER_NAME);
  kp_link_accept_fds (broker);

  if (!run (samples, broker, &error))
    kp_message_queue_failure (samples, error);
  kp_link_drain (samples, -1, NULL);

  /* Exit handlers, such as a leak checker's, could not work in the sandbox. A failing status is
   * left to mean a failure that could not be reported. */
  _exit (EXIT_SUCCESS);
}
