#include "host/qemu/qemu-args.h"

#include <json-c/linkhash.h>
#include <string.h>

#include "src/base/json-input.h"

/* Any user can name a program like QEMU. */
#define MAX_JSON_DEPTH 512
#define MAX_PREFIX_LENGTH 256 /* Each key within repeats it. */

struct _KpQemuArgs {
  GHashTable *options; /* Name to an array of KpQemuOption. */
  GPtrArray *none;
  gboolean is_called_kvm;
  GStrv words;
};

static const char *
get_implied_key (const char *option)
{
  static const char *const keys[][2] = {
    { "accel", "accel" }, { "chardev", "backend" }, { "device", "driver" },   { "machine", "type" },
    { "name", "guest" },  { "netdev", "type" },     { "object", "qom-type" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (keys); i++)
    if (g_str_equal (keys[i][0], option))
      return keys[i][1];
  return option;
}

/* Takes the text up to the next comma; a doubled one stands for itself. */
static char *
take_item (const char **text)
{
  GString *item = g_string_new (NULL);

  for (; **text != '\0'; ++*text) {
    if (**text == ',' && *++*text != ',')
      break;
    g_string_append_c (item, **text);
  }
  return g_string_free (item, FALSE);
}

static void
parse_list (KpQemuOption *values, const char *option, const char *text)
{
  for (gboolean is_first = TRUE; *text != '\0'; is_first = FALSE) {
    g_autofree char *item = take_item (&text);
    const char *equals = strchr (item, '=');

    if (equals != NULL)
      g_hash_table_insert (values, g_strndup (item, equals - item), g_strdup (equals + 1));
    else if (is_first)
      g_hash_table_insert (values, g_strdup (get_implied_key (option)), g_strdup (item));
    else
      g_hash_table_insert (values, g_strdup (item), g_strdup ("on"));
  }
}

static const char *
spell_value (json_object *value)
{
  if (json_object_is_type (value, json_type_string))
    return json_object_get_string (value);
  if (json_object_is_type (value, json_type_boolean))
    return json_object_get_boolean (value) ? "on" : "off";
  return json_object_to_json_string_ext (value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

static void
flatten_json (KpQemuOption *values, const char *prefix, json_object *object)
{
  json_object_iter member;

  if (prefix != NULL && strlen (prefix) > MAX_PREFIX_LENGTH)
    return;
  json_object_object_foreachC (object, member) {
    g_autofree char *key =
        prefix != NULL ? g_strjoin (".", prefix, member.key, NULL) : g_strdup (member.key);

    if (json_object_is_type (member.val, json_type_object))
      flatten_json (values, key, member.val);
    else if (!json_object_is_type (member.val, json_type_null))
      g_hash_table_insert (values, g_steal_pointer (&key), g_strdup (spell_value (member.val)));
  }
}

static void
add_option (KpQemuArgs *self, const char *option, const char *text)
{
  KpQemuOption *values = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  g_autoptr (json_object) json = kp_json_parse_object (text, (int) strlen (text), MAX_JSON_DEPTH);
  GPtrArray *list = g_hash_table_lookup (self->options, option);

  if (json != NULL)
    flatten_json (values, NULL, json);
  else
    parse_list (values, option, text);

  if (list == NULL) {
    list = g_ptr_array_new_with_free_func ((GDestroyNotify) g_hash_table_unref);
    g_hash_table_insert (self->options, g_strdup (option), list);
  }
  g_ptr_array_add (list, values);
}

KpQemuArgs *
kp_qemu_args_parse (const char *const *argv)
{
  KpQemuArgs *self = g_new (KpQemuArgs, 1);

  *self = (KpQemuArgs){
    g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_ptr_array_unref),
    g_ptr_array_new (),
    argv[0] != NULL && g_str_has_suffix (argv[0], "kvm"),
    g_strdupv ((char **) argv),
  };
  for (; *argv != NULL; argv++) {
    const char *option = *argv + strspn (*argv, "-");

    if (option != *argv)
      add_option (self, g_str_equal (option, "M") ? "machine" : option,
                  argv[1] != NULL && argv[1][0] != '-' ? argv[1] : "");
  }
  return self;
}

void
kp_qemu_args_free (KpQemuArgs *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->options);
  g_ptr_array_unref (self->none);
  g_strfreev (self->words);
  g_free (self);
}

const char *const *
kp_qemu_args_get_words (const KpQemuArgs *self)
{
  return (const char *const *) self->words;
}

const GPtrArray *
kp_qemu_args_list (const KpQemuArgs *self, const char *option)
{
  const GPtrArray *list = g_hash_table_lookup (self->options, option);

  return list != NULL ? list : self->none;
}

const char *
kp_qemu_args_get (const KpQemuArgs *self, const char *option, const char *key)
{
  const GPtrArray *list = kp_qemu_args_list (self, option);
  const char *value = NULL;

  for (guint i = list->len; value == NULL && i-- > 0;)
    value = g_hash_table_lookup (g_ptr_array_index (list, i), key);
  return value;
}

KpQemuOption *
kp_qemu_args_find (const KpQemuArgs *self, const char *option, const char *key, const char *value)
{
  const GPtrArray *list = kp_qemu_args_list (self, option);

  for (guint i = 0; i < list->len && value != NULL; i++)
    if (g_strcmp0 (g_hash_table_lookup (g_ptr_array_index (list, i), key), value) == 0)
      return g_ptr_array_index (list, i);
  return NULL;
}

gboolean
kp_qemu_args_ask_for_kvm (const KpQemuArgs *self)
{
  const char *accel = kp_qemu_args_get (self, "machine", "accel");

  if (accel != NULL)
    return g_str_has_prefix (accel, "kvm");
  if (kp_qemu_args_list (self, "accel")->len > 0)
    return kp_qemu_args_find (self, "accel", "accel", "kvm") != NULL;
  return kp_qemu_args_list (self, "enable-kvm")->len > 0 || self->is_called_kvm;
}

gboolean
kp_qemu_is_program (const char *path)
{
  g_autofree char *name = g_path_get_basename (path);

  return g_str_has_prefix (name, "qemu-system-") || g_str_has_prefix (name, "qemu-kvm") ||
         g_str_equal (name, "kvm");
}
