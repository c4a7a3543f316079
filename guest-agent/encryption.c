#include "guest-agent/encryption.h"

#include <fcntl.h>
#include <string.h>

#include "src/base/fd.h"

#define MSR_AMD_SEV 0xc0010131
#define MAX_LOG_RECORD_SIZE 8192

static gboolean
has_device (void)
{
  static const char *const paths[] = {
    "/sys/devices/system/cpu/sev",
    "/sys/devices/platform/sev-guest",
    "/sys/devices/platform/arm-cca-dev",
    "/sys/class/misc/tdx_guest",
  };

  for (gsize i = 0; i < G_N_ELEMENTS (paths); i++)
    if (g_file_test (paths[i], G_FILE_TEST_EXISTS))
      return TRUE;
  return FALSE;
}

/* In doubt, the owner is the one to decide. */
static gboolean
has_cpu_flag (void)
{
  static const char *const flags[] = { "sev", "sev_es", "sev_snp", "tdx_guest", NULL };
  g_autofree char *text = NULL;
  g_auto (GStrv) words = NULL;

  if (!g_file_get_contents ("/proc/cpuinfo", &text, NULL, NULL))
    return TRUE;
  words = g_strsplit_set (text, " \n", -1);
  for (char **word = words; *word != NULL; word++)
    if (g_strv_contains (flags, *word))
      return TRUE;
  return FALSE;
}

/* The host can't intercept this register in a guest that has SEV. */
static gboolean
has_sev_register (void)
{
  kp_autofd int fd = open ("/dev/cpu/0/msr", O_RDONLY | O_CLOEXEC);
  guint64 status;

  return pread (fd, &status, sizeof status, MSR_AMD_SEV) == sizeof status && (status & 1) != 0;
}

/* Older kernels tell of plain SEV nowhere else. */
static gboolean
has_log_message (void)
{
  kp_autofd int fd = open ("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  char record[MAX_LOG_RECORD_SIZE + 1];
  gssize size;

  while ((size = read (fd, record, MAX_LOG_RECORD_SIZE)) > 0 || (size < 0 && errno == EPIPE)) {
    record[MAX (size, 0)] = '\0';
    if (strstr (record, "Memory Encryption Features active") != NULL ||
        strstr (record, "Secure Encrypted Virtualization (SEV) active") != NULL)
      return TRUE;
  }
  return FALSE;
}

gboolean
kp_guest_is_encrypted (void)
{
  return has_device () || has_cpu_flag () || has_sev_register () || has_log_message ();
}
