#include "src/base/json-input.h"

/* json-glib recurses without a limit. */
static gboolean
is_shallow (const char *text, gsize size, gsize max_brackets)
{
  gsize n_brackets = 0;

  for (gsize i = 0; i < size; i++)
    n_brackets += text[i] == '{' || text[i] == '[';
  return n_brackets <= max_brackets;
}

/* json-glib takes several values in one text, and its 1.6 leaks all but the last. */
static gboolean
is_one_object (const char *text, gsize size)
{
  gsize depth = 0, n_objects = 0;
  char quote = '\0'; /* QEMU takes single ones too. */

  for (gsize i = 0; i < size; i++) {
    if (quote != '\0') {
      if (text[i] == quote)
        quote = '\0';
      else if (text[i] == '\\' && quote == '"')
        i++;
    } else if (text[i] == '{') {
      n_objects += depth++ == 0;
    } else if (text[i] == '/' || (depth == 0 && !g_ascii_isspace (text[i]))) {
      return FALSE; /* A comment could hide a quote. */
    } else if (text[i] == '}') {
      depth--;
    } else if (text[i] == '"' || text[i] == '\'') {
      quote = text[i];
    }
  }
  return n_objects == 1 && depth == 0;
}

JsonNode *
kp_json_parse_object (const char *text, gsize size, gsize max_brackets)
{
  g_autoptr (JsonParser) parser = json_parser_new ();

  if (!is_shallow (text, size, max_brackets) || !is_one_object (text, size) ||
      !json_parser_load_from_data (parser, text, (gssize) size, NULL))
    return NULL;
  return json_parser_steal_root (parser);
}
