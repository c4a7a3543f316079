#include "host/doctor/checks.h"

#include "src/base/text.h"
#include "src/report/json-builder.h"
#include "src/report/layout.h"

static const char *const state_names[] = {
  [KP_CHECK_OK] = "ok",
  [KP_CHECK_GAP] = "gap",
  [KP_CHECK_UNKNOWN] = "unknown",
};

struct _KpChecks {
  GArray *list;
  GStringChunk *strings;
};

KpChecks *
kp_checks_new (void)
{
  KpChecks *self = g_new (KpChecks, 1);

  *self = (KpChecks){ g_array_new (FALSE, FALSE, sizeof (KpCheck)), g_string_chunk_new (1024) };
  return self;
}

void
kp_checks_free (KpChecks *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->list);
  g_string_chunk_free (self->strings);
  g_free (self);
}

static const char *
keep (KpChecks *self, const char *text)
{
  return text != NULL ? g_string_chunk_insert (self->strings, text) : NULL;
}

void
kp_checks_add (KpChecks *self, const KpCheck *check)
{
  const KpCheck kept = { keep (self, check->id), check->state, keep (self, check->summary),
                         keep (self, check->remedy), keep (self, check->command) };

  g_array_append_val (self->list, kept);
}

void
kp_checks_pass (KpChecks *self, const char *id, const char *format, ...)
{
  g_autofree char *summary = NULL;
  va_list args;

  va_start (args, format);
  summary = g_strdup_vprintf (format, args);
  va_end (args);
  kp_checks_add (self, &(KpCheck){ id, KP_CHECK_OK, summary });
}

/* The command stays on one line, so that it can be pasted. */
static void
write_check (const KpCheck *check, GString *out)
{
  g_autofree char *command = check->command != NULL ? kp_text_escape (check->command, NULL) : NULL;

  kp_layout_paragraph (out, "[%s] %s: %s", state_names[check->state], check->id, check->summary);
  if (check->remedy != NULL)
    kp_layout_paragraph (out, "  %s", check->remedy);
  if (command != NULL)
    g_string_append_printf (out, "    %s\n", command);
}

void
kp_checks_write_text (const KpChecks *self, GString *out)
{
  for (guint i = 0; i < self->list->len; i++)
    write_check (&g_array_index (self->list, KpCheck, i), out);
}

void
kp_checks_write_json (const KpChecks *self, GString *out)
{
  g_autoptr (JsonBuilder) json = kp_json_new ();

  kp_json_begin_array (json, "checks");
  for (guint i = 0; i < self->list->len; i++) {
    const KpCheck *check = &g_array_index (self->list, KpCheck, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "id", check->id);
    kp_json_add_text (json, "state", state_names[check->state]);
    kp_json_add_text (json, "summary", check->summary);
    kp_json_add_text (json, "remedy", check->remedy);
    kp_json_add_text (json, "command", check->command);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  kp_json_finish (json, out);
}
