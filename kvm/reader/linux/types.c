#include "kvm/reader/linux/types.h"

#include <bpf/btf.h>

#include "src/base/cursor.h"

/* Anonymous members may contain each other, so a look-up visits only so many members. */
#define MAX_MEMBER_VISITS 16384
#define MAX_ANONYMOUS_DEPTH 8

struct _KpKernelTypes {
  struct btf *btf;
  GHashTable *by_name; /* Structures, unions and enums, which share a namespace -> btf_type. */
};

KpKernelTypes *
kp_kernel_types_new (GBytes *btf)
{
  g_autoptr (KpKernelTypes) self = g_new0 (KpKernelTypes, 1);

  self->by_name = g_hash_table_new (g_str_hash, g_str_equal);
  self->btf = btf__new (g_bytes_get_data (btf, NULL), g_bytes_get_size (btf));
  if (self->btf == NULL)
    return NULL;

  /* Backwards, so that the first of two namesakes wins: core code is linked before drivers. */
  for (guint32 id = btf__type_cnt (self->btf) - 1; id > 0; id--) {
    const struct btf_type *type = btf__type_by_id (self->btf, id);
    const char *name = btf__name_by_offset (self->btf, type->name_off);

    if ((btf_is_composite (type) || btf_is_enum (type)) && name != NULL)
      g_hash_table_insert (self->by_name, (gpointer) name, (gpointer) type);
  }
  return g_steal_pointer (&self);
}

typedef struct {
  KpCursor types;
  KpCursor strings;
} Sections;

static gboolean
find_section (KpCursor btf, guint64 offset, guint32 size, KpCursor *section)
{
  return kp_cursor_read_slice (&btf, offset, section, NULL) &&
         kp_cursor_read_slice (&btf, size, section, NULL);
}

static gboolean
find_sections (KpCursor btf, Sections *sections)
{
  KpCursor start = btf;
  struct btf_header header;

  return kp_cursor_read_copy (&start, &header, sizeof header, NULL) &&
         find_section (btf, (guint64) header.hdr_len + header.type_off, header.type_len,
                       &sections->types) &&
         find_section (btf, (guint64) header.hdr_len + header.str_off, header.str_len,
                       &sections->strings);
}

/* libbpf exports its own way to do this only from version 1.4. */
KpKernelTypes *
kp_kernel_types_extend (const KpKernelTypes *base, GBytes *btf)
{
  struct btf_header header = { BTF_MAGIC, BTF_VERSION, .hdr_len = sizeof header };
  guint32 size = 0;
  const void *bytes = btf__raw_data (base->btf, &size);
  g_autoptr (GBytes) joined = NULL;
  Sections first, second;
  GByteArray *whole;

  if (!find_sections (kp_cursor (bytes, size), &first) ||
      !find_sections (kp_cursor_for_bytes (btf), &second))
    return NULL;
  header.type_len = header.str_off = first.types.size + second.types.size;
  header.str_len = first.strings.size + second.strings.size;
  whole = g_byte_array_sized_new (sizeof header + header.type_len + header.str_len);
  g_byte_array_append (whole, (const guint8 *) &header, sizeof header);
  g_byte_array_append (whole, first.types.data, first.types.size);
  g_byte_array_append (whole, second.types.data, second.types.size);
  g_byte_array_append (whole, first.strings.data, first.strings.size);
  g_byte_array_append (whole, second.strings.data, second.strings.size);
  joined = g_byte_array_free_to_bytes (whole);
  return kp_kernel_types_new (joined);
}

void
kp_kernel_types_free (KpKernelTypes *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->by_name);
  btf__free (self->btf);
  g_free (self);
}

guint32
kp_kernel_types_get_size (const KpKernelTypes *self, const char *name)
{
  const struct btf_type *type = g_hash_table_lookup (self->by_name, name);

  return type != NULL ? type->size : 0;
}

/* Returns: (nullable): the type behind any typedefs and qualifiers. */
static const struct btf_type *
resolve (const KpKernelTypes *self, guint32 id)
{
  const int resolved = btf__resolve_type (self->btf, id);

  return resolved > 0 ? btf__type_by_id (self->btf, resolved) : NULL;
}

/* Adds the member's offset in bits to @offset. Returns: its type's id, or 0. */
static guint32
find_in (const KpKernelTypes *self, const struct btf_type *outermost, const char *name,
         guint32 *offset)
{
  struct {
    const struct btf_type *type;
    guint32 offset;
    guint next;
  } nest[MAX_ANONYMOUS_DEPTH] = { { outermost, *offset } };
  int depth = 0;

  for (guint visits = 0; depth >= 0 && visits < MAX_MEMBER_VISITS; visits++) {
    const struct btf_type *type = nest[depth].type;
    const guint index = nest[depth].next++;
    const struct btf_member *member;
    guint32 member_offset;

    if (type == NULL || !btf_is_composite (type) || index >= btf_vlen (type)) {
      depth--;
      continue;
    }
    member = btf_members (type) + index;
    member_offset = nest[depth].offset + btf_member_bit_offset (type, index);
    if (g_strcmp0 (btf__name_by_offset (self->btf, member->name_off), name) == 0) {
      *offset = member_offset;
      return member->type;
    }
    if (member->name_off == 0 && depth + 1 < MAX_ANONYMOUS_DEPTH) {
      depth++;
      nest[depth].type = resolve (self, member->type);
      nest[depth].offset = member_offset;
      nest[depth].next = 0;
    }
  }
  return 0;
}

KpMember
kp_kernel_types_find_member (const KpKernelTypes *self, const char *name, const char *path)
{
  const struct btf_type *type = g_hash_table_lookup (self->by_name, name);
  g_auto (GStrv) steps = g_strsplit (path, ".", -1);
  guint32 offset = 0, id = 0;
  gint64 size;

  for (char **step = steps; *step != NULL; step++) {
    id = find_in (self, type, *step, &offset);
    type = resolve (self, id);
  }
  if (type == NULL)
    return (KpMember){ 0 };

  if (btf_is_array (type) && btf_array (type)->nelems == 0)
    id = btf_array (type)->type;
  size = btf__resolve_size (self->btf, id);
  return (KpMember){ offset / 8, MAX (size, 0), offset % 8 };
}

gboolean
kp_kernel_types_find_offsets (const KpKernelTypes *self, const KpWantedMember *wanted,
                              gsize n_wanted)
{
  for (const KpWantedMember *one = wanted; one < wanted + n_wanted; one++) {
    KpMember found = kp_kernel_types_find_member (self, one->type, one->path);

    if (found.size == 0 && one->other_path != NULL)
      found = kp_kernel_types_find_member (self, one->type, one->other_path);
    if (found.size == 0)
      return FALSE;
    *one->offset = found.offset;
  }
  return TRUE;
}

static gboolean
find_in_enum (const KpKernelTypes *self, const struct btf_type *type, const char *constant,
              gint32 *value)
{
  for (guint i = 0; type != NULL && btf_is_enum (type) && i < btf_vlen (type); i++) {
    if (g_strcmp0 (btf__name_by_offset (self->btf, btf_enum (type)[i].name_off), constant) == 0) {
      *value = btf_enum (type)[i].val;
      return TRUE;
    }
  }
  return FALSE;
}

gboolean
kp_kernel_types_find_constant (const KpKernelTypes *self, const char *enum_name,
                               const char *constant, gint32 *value)
{
  if (enum_name != NULL)
    return find_in_enum (self, g_hash_table_lookup (self->by_name, enum_name), constant, value);
  for (guint32 id = 1; id < btf__type_cnt (self->btf); id++) {
    const struct btf_type *type = btf__type_by_id (self->btf, id);

    if (type->name_off == 0 && find_in_enum (self, type, constant, value))
      return TRUE;
  }
  return FALSE;
}
