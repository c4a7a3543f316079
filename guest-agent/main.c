/* kvmprof-agent: runs in a guest, and tells kvmprof on the host where the kernel's functions are.
 */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "guest-agent/encryption.h"
#include "guest-agent/serial.h"
#include "guest-agent/vsock.h"
#include "src/base/error.h"
#include "src/protocol/protocol.h"

#define EXIT_USAGE 2

typedef struct {
  gboolean use_serial;
  gboolean use_vsock;
  gboolean show_version;
  gboolean only_checks_trust;
} Options;

static gboolean
parse_options (int argc, char **argv, Options *options, GError **error)
{
  g_auto (GStrv) transports = NULL;
  const GOptionEntry entries[] = {
    { "transport", 't', 0, G_OPTION_ARG_STRING_ARRAY, &transports,
      "Use only virtio-serial, or only vsock", "NAME" },
    { "trusts-host", 0, 0, G_OPTION_ARG_NONE, &options->only_checks_trust,
      "Serve nothing, and fail if this guest is encrypted" },
    { "version", 'V', 0, G_OPTION_ARG_NONE, &options->show_version, "Print the version" },
    { NULL },
  };
  g_autoptr (GOptionContext) context = g_option_context_new (NULL);

  g_option_context_set_summary (
      context,
      "Run this as root in a guest. It gives the kernel's symbols to kvmprof on the host,\n"
      "on virtio-serial port " KP_AGENT_PORT_NAME
      " and vsock port " G_STRINGIFY (KP_AGENT_VSOCK_PORT) ".");
  g_option_context_add_main_entries (context, entries, NULL);
  if (!g_option_context_parse (context, &argc, &argv, error))
    return FALSE;
  if (argc > 1)
    return kp_fail (error, KP_ERROR_USAGE, "Unexpected argument '%s'", argv[1]);

  options->use_serial = options->use_vsock = transports == NULL;
  for (char **name = transports; name != NULL && *name != NULL; name++) {
    if (g_str_equal (*name, "virtio-serial"))
      options->use_serial = TRUE;
    else if (g_str_equal (*name, "vsock"))
      options->use_vsock = TRUE;
    else
      return kp_fail (error, KP_ERROR_USAGE, "The transport is virtio-serial or vsock, not '%s'",
                      *name);
  }
  return TRUE;
}

static void
complain (const char *message)
{
  g_printerr ("kvmprof-agent: %s\n", message);
}

/* Beside virtio-serial, a guest without vsock is nothing to remark on. */
static gpointer
serve_vsock_too (gpointer data)
{
  g_autoptr (GError) error = NULL;

  kp_vsock_serve (&error);
  if (error->code != KP_ERROR_UNSUPPORTED)
    complain (error->message);
  return NULL;
}

int
main (int argc, char **argv)
{
  g_autoptr (GError) error = NULL;
  Options options = { 0 };

  if (!parse_options (argc, argv, &options, &error)) {
    g_printerr ("kvmprof-agent: %s; see 'kvmprof-agent --help'\n", error->message);
    return EXIT_USAGE;
  }
  if (options.show_version) {
    g_print ("kvmprof-agent %s (protocol %d)\n", KP_VERSION, KP_PROTOCOL_VERSION);
    return EXIT_SUCCESS;
  }
  if (options.only_checks_trust) {
    if (!kp_guest_is_encrypted ())
      return EXIT_SUCCESS;
    complain ("This guest is encrypted, so the host can't start the agent; to let it see in, run "
              "'systemctl enable --now kvmprof-agent'");
    return EXIT_FAILURE;
  }
  if (geteuid () != 0) {
    complain ("Only root may see the kernel's addresses; run it with sudo");
    return EXIT_FAILURE;
  }

  (void) signal (SIGPIPE, SIG_IGN);
  if (options.use_serial && options.use_vsock)
    g_thread_unref (g_thread_new ("vsock", serve_vsock_too, NULL));
  if (options.use_serial)
    kp_serial_serve (&error);
  else
    kp_vsock_serve (&error);
  complain (error->message);
  return EXIT_FAILURE;
}
