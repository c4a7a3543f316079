#include "kvm/reader/reader.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "kvm/reader/stacker.h"
#include "src/base/io.h"
#include "src/confine/sandbox.h"

gboolean
kp_guest_reader_is_requested (int argc, char **argv)
{
  return argc == 2 && g_str_equal (argv[1], KP_READER_ARGUMENT);
}

static gboolean
answer_samples (KpLink *samples, KpStacker *stacker, GError **error)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  KpGuestSample sample;
  KpMessage message;

  while (kp_link_receive (samples, &message, KP_NO_DEADLINE, error)) {
    if (message.type == KP_MESSAGE_FINISH) {
      kp_stacker_finish (stacker);
      kp_link_queue (samples, KP_MESSAGE_FINISHED, NULL);
      return TRUE;
    }
    if (!kp_message_read_sample (&message.body, &sample, error))
      break;
    g_array_set_size (frames, 0);
    kp_stacker_build (stacker, &sample, frames);
    kp_message_queue_stack (samples, frames);
    kp_link_flush (samples, NULL); /* A backlog must not look like silence. */
  }
  return FALSE;
}

static gboolean
run (KpLink *samples, KpLink *broker, GError **error)
{
  const KpMachine machine = kp_machine_connect (KP_READER_MEMORY_FD);
  g_autoptr (KpTracker) tracker = NULL;
  g_autoptr (KpNamer) namer = NULL;
  g_autoptr (KpStacker) stacker = NULL;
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

  tracker = kp_tracker_new (&machine);
  namer = kp_namer_new (&config, samples, broker, tracker, error);
  if (namer == NULL)
    return FALSE;
  kp_link_queue (samples, KP_MESSAGE_STARTED, NULL);

  kp_namer_update (namer);
  kp_link_queue (samples, KP_MESSAGE_READY, NULL);
  stacker = kp_stacker_new (&config, samples, tracker, namer);
  return answer_samples (samples, stacker, error);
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
  kp_link_drain (samples, NULL);

  /* Exit handlers, such as a leak checker's, could not work in the sandbox. A failing status is
   * left to mean a failure that could not be reported. */
  _exit (EXIT_SUCCESS);
}
