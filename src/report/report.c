#include "src/report/report.h"

#include "src/base/error.h"

#define FORMAT_ROW(name, write, kind, is_readable, detail)                                         \
  { name, write, kind, is_readable, detail },
static const KpReportFormat formats[] = { KP_REPORT_FORMATS (FORMAT_ROW) };

static const char *const view_names[KP_N_EVENT_KINDS] = {
  [KP_EVENT_CPU] = "cpu",     [KP_EVENT_WAIT] = "wait",
  [KP_EVENT_IO] = "io",       [KP_EVENT_GUEST_WAIT] = "guest-wait",
  [KP_EVENT_QUEUE] = "queue", [KP_EVENT_NET] = "net",
};

/* Text may be in any encoding that has no control bytes. Erased flash memory is all 0xff. */
static gboolean
is_text (GBytes *file)
{
  const KpCursor bytes = kp_cursor_for_bytes (file);

  /* A VMDK disk may begin with a small text file. */
  if (g_strstr_len ((const char *) bytes.data, (gssize) MIN (bytes.size, 64),
                    "# Disk DescriptorFile") != NULL)
    return FALSE;
  for (const guint8 *byte = bytes.data; byte < bytes.data + bytes.size; byte++)
    if (*byte == 0xff || (*byte < ' ' && !g_ascii_isspace (*byte) && *byte != '\033'))
      return FALSE;
  return TRUE;
}

const KpResultKind kp_text_kind = { "a text file", is_text };

char *
kp_report_list_formats (const char *last_separator)
{
  GString *names = g_string_new (formats[0].name);

  for (gsize i = 1; i < G_N_ELEMENTS (formats); i++)
    g_string_append_printf (names, "%s%s", i + 1 < G_N_ELEMENTS (formats) ? ", " : last_separator,
                            formats[i].name);
  return g_string_free (names, FALSE);
}

const KpReportFormat *
kp_report_find_format (const char *name, GError **error)
{
  g_autofree char *names = kp_report_list_formats (", ");

  for (gsize i = 0; i < G_N_ELEMENTS (formats); i++)
    if (g_str_equal (formats[i].name, name))
      return &formats[i];
  kp_fail (error, KP_ERROR_USAGE, "There is no format '%s'; use one of: %s", name, names);
  return NULL;
}

const char *
kp_report_view_name (KpEventKind view)
{
  return view_names[view];
}

gboolean
kp_report_parse_view (const char *name, KpEventKind *view, GError **error)
{
  for (KpEventKind kind = 0; kind < KP_N_EVENT_KINDS; kind++) {
    if (g_str_equal (view_names[kind], name)) {
      *view = kind;
      return TRUE;
    }
  }
  return kp_fail (error, KP_ERROR_USAGE,
                  "There is no view '%s'; use cpu, wait, queue, io, net or guest-wait", name);
}
