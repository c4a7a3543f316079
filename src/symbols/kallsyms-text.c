/* Reads /proc/kallsyms, System.map and /proc/modules, also compressed or copied from a terminal. */
#include "src/symbols/kallsyms.h"

#include <stdio.h>
#include <string.h>

#include "src/base/cursor.h"
#include "src/base/decompress.h"
#include "src/base/file-kind.h"
#include "src/base/unicode.h"

/* A module's line lists every module that uses it. */
#define MAX_LINE_LENGTH 16384
#define MAX_FIELDS 8
#define MAX_UNPACKED_SIZE (128 << 20)
#define DEBIAN_PLACEHOLDER "ffffffffffffffff B The real System.map"

typedef struct {
  char *fields[MAX_FIELDS];
  guint n_fields;
} Line;

typedef enum {
  LINE_ADDED,
  LINE_FOREIGN,
  LINE_OVER_LIMIT,
} LineResult;

/* With no @symbols, it only checks the line's form. */
typedef LineResult (*ParseLine) (KpKallsyms *symbols, Line *line, guint64 *address);

typedef struct {
  const char *name;
  ParseLine parse_line;
} Format;

typedef struct {
  gsize n_lines;
  gsize n_entries;
  gsize foreign_number; /* Of the first other line after an entry, or 0. */
  guint64 highest_address;
} Tally;

static gboolean
parse_address (const char *text, guint64 *address)
{
  gsize n_digits = 0;

  *address = 0;
  /* How Linux 4.15 and 4.16 print a hidden address. */
  if (text[0] == '(')
    return g_str_equal (text, "(null)");
  if (text[0] == '0' && g_ascii_tolower (text[1]) == 'x')
    text += 2;
  for (; g_ascii_isxdigit (text[n_digits]); n_digits++)
    *address = *address << 4 | (guint) g_ascii_xdigit_value (text[n_digits]);
  return text[n_digits] == '\0' && n_digits >= 8 && n_digits <= 16;
}

/* ADDRESS TYPE NAME [MODULE] */
static LineResult
parse_symbol_line (KpKallsyms *symbols, Line *line, guint64 *address)
{
  char *module = NULL;

  if (line->n_fields < 3 || line->n_fields > 4 || line->fields[1][1] != '\0' ||
      !parse_address (line->fields[0], address))
    return LINE_FOREIGN;

  if (line->n_fields == 4) {
    if (line->fields[3][0] != '[' || !g_str_has_suffix (line->fields[3], "]"))
      return LINE_FOREIGN;
    module = line->fields[3] + 1;
    module[strlen (module) - 1] = '\0';
  }

  if (symbols != NULL &&
      !kp_kallsyms_add (symbols, *address, line->fields[1][0], line->fields[2], module))
    return LINE_OVER_LIMIT;
  return LINE_ADDED;
}

/* NAME SIZE USE-COUNT USERS STATE ADDRESS (TAINTS) */
static LineResult
parse_module_line (KpKallsyms *symbols, Line *line, guint64 *address)
{
  guint64 size;

  if (line->n_fields < 6 || !parse_address (line->fields[5], address) ||
      !g_ascii_string_to_unsigned (line->fields[1], 10, 0, G_MAXUINT32, &size, NULL))
    return LINE_FOREIGN;

  if (symbols != NULL && !kp_kallsyms_add_module (symbols, line->fields[0], *address, size))
    return LINE_OVER_LIMIT;
  return LINE_ADDED;
}

static const Format symbols_format = { "/proc/kallsyms or a System.map", parse_symbol_line };
static const Format modules_format = { "/proc/modules", parse_module_line };

/* Splits the line at @text into fields, copied to @buffer. Returns: the start of the next line. */
static const char *
split_line (const char *text, const char *end, char buffer[MAX_LINE_LENGTH + 1], Line *line)
{
  gsize length = 0;
  gboolean in_field = FALSE;

  line->n_fields = 0;
  for (; text < end && *text != '\n' && *text != '\r' && length < MAX_LINE_LENGTH; text++) {
    /* An assembler's labels, which modules keep, may hold other control characters. */
    const gboolean is_space = *text == '\0' || g_ascii_isspace (*text);

    if (!is_space && !in_field && line->n_fields < MAX_FIELDS)
      line->fields[line->n_fields++] = buffer + length;
    buffer[length++] = (char) (is_space ? '\0' : *text);
    in_field = !is_space;
  }
  buffer[length] = '\0';

  if (end - text >= 2 && text[0] == '\r' && text[1] == '\n')
    text++;
  return MIN (text + 1, end);
}

/* Other text may come before and after the entries, as a shell's prompt does. Between them it
 * stands for a lost symbol, whose code would take the name of the one before. */
static gboolean
parse_lines (KpKallsyms *symbols, const Format *format, const char *text, gsize size, Tally *tally,
             GError **error)
{
  char buffer[MAX_LINE_LENGTH + 1];
  const char *end = size > 0 ? text + size : text;

  while (text != end) {
    const gsize number = ++tally->n_lines;
    guint64 address;
    Line line;

    text = split_line (text, end, buffer, &line);
    if (line.n_fields == 0)
      continue;

    switch (format->parse_line (symbols, &line, &address)) {
    case LINE_FOREIGN:
      if (tally->n_entries > 0 && tally->foreign_number == 0)
        tally->foreign_number = number;
      break;
    case LINE_OVER_LIMIT:
      return kp_fail (error, KP_ERROR_LIMIT,
                      "line %zu passes the limit of %d symbols, %d modules or %d bytes in a name",
                      number, KP_KALLSYMS_MAX_SYMBOLS, KP_KALLSYMS_MAX_MODULES,
                      KP_KALLSYMS_MAX_NAME_LENGTH);
    case LINE_ADDED:
      if (tally->foreign_number != 0)
        return kp_fail (error, KP_ERROR_MALFORMED,
                        "line %zu is not a line of %s; copy the file again", tally->foreign_number,
                        format->name);
      tally->n_entries++;
      tally->highest_address = MAX (tally->highest_address, address);
      break;
    }
  }
  return TRUE;
}

static char *
describe_wrong_kind (const Format *wanted, GBytes *text)
{
  const Format *other = wanted == &symbols_format ? &modules_format : &symbols_format;
  const KpCursor bytes = kp_cursor_for_bytes (text);
  Tally tally = { 0 };

  if (bytes.size == 0)
    return g_strdup ("empty (scp copies nothing from /proc, but cat does)");
  if (kp_cursor_starts_with (&bytes, DEBIAN_PLACEHOLDER, strlen (DEBIAN_PLACEHOLDER)))
    return g_strdup ("Debian's placeholder for a System.map");
  if (parse_lines (NULL, other, (const char *) bytes.data, bytes.size, &tally, NULL) &&
      tally.n_entries > 0)
    return g_strdup (other->name);
  return kp_file_kind_describe (text);
}

static gboolean
check_addresses (const Tally *tally, GError **error)
{
  return tally->highest_address != 0 ||
         kp_fail (error, KP_ERROR_PERMISSION,
                  "its addresses are hidden (all zero); run 'sysctl kernel.kptr_restrict=1' on "
                  "that kernel, and read it as root");
}

static gboolean
add_text (KpKallsyms *self, const Format *format, GBytes *file, Tally *tally, GError **error)
{
  g_autoptr (GBytes) plain = kp_decompress (file, MAX_UNPACKED_SIZE, error);
  g_autoptr (GBytes) text = plain != NULL ? kp_unicode_decode (plain) : NULL;

  if (text == NULL || !parse_lines (self, format, g_bytes_get_data (text, NULL),
                                    g_bytes_get_size (text), tally, error))
    return FALSE;
  if (tally->n_entries == 0) {
    g_autofree char *kind = describe_wrong_kind (format, text);

    return kp_fail (error, KP_ERROR_MALFORMED, "it is %s; give a copy of %s", kind, format->name);
  }
  return check_addresses (tally, error);
}

/* It never holds the megabytes of text at once. */
static gboolean
add_own_symbols (KpKallsyms *self, GError **error)
{
  FILE *file = fopen ("/proc/kallsyms", "re");
  char line[MAX_LINE_LENGTH];
  gboolean is_whole = TRUE;
  Tally tally = { 0 };

  if (file == NULL)
    return kp_fail_errno (error, "it cannot be read");
  while (is_whole && fgets (line, sizeof line, file) != NULL)
    is_whole = parse_lines (self, &symbols_format, line, strlen (line), &tally, error);
  if (is_whole && ferror (file))
    is_whole = kp_fail_errno (error, "it cannot be read to its end");
  (void) fclose (file);
  return is_whole && check_addresses (&tally, error);
}

gboolean
kp_kallsyms_add_symbols_text (KpKallsyms *self, GBytes *text, GError **error)
{
  Tally tally = { 0 };
  guint64 address;

  if (!add_text (self, &symbols_format, text, &tally, error))
    return FALSE;
  if (tally.highest_address <= G_MAXINT32 && !kp_kallsyms_find (self, "_stext", &address))
    return kp_fail (error, KP_ERROR_MALFORMED,
                    "it lists the symbols of a program, not of a kernel; give a copy of %s",
                    symbols_format.name);
  return TRUE;
}

gboolean
kp_kallsyms_add_modules_text (KpKallsyms *self, GBytes *text, GError **error)
{
  Tally tally = { 0 };

  /* A kernel may have no modules loaded. */
  return g_bytes_get_size (text) == 0 || add_text (self, &modules_format, text, &tally, error);
}

KpKallsyms *
kp_kallsyms_parse (GBytes *kallsyms, GBytes *modules, GError **error)
{
  g_autoptr (KpKallsyms) self = kp_kallsyms_new ();

  if (!(kallsyms != NULL ? kp_kallsyms_add_symbols_text (self, kallsyms, error)
                         : add_own_symbols (self, error))) {
    g_prefix_error (error, "Cannot use the kernel's symbol list: ");
    return NULL;
  }
  if (modules != NULL && !kp_kallsyms_add_modules_text (self, modules, error)) {
    g_prefix_error (error, "Cannot use the kernel's module list: ");
    return NULL;
  }
  kp_kallsyms_seal (self);
  return g_steal_pointer (&self);
}
