/* What the tarball's static libraries expect to find on the host, or in a library that it omits. */
#include <glib.h>
#include <magic.h>
#include <unicode/utypes.h>

/* libmagic reads only a database of its own version, so the programs carry one. */
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "magic_database: .incbin \"" KP_MAGIC_DATABASE "\"\n"
        "magic_database_end:\n"
        ".popsection");
extern G_GNUC_INTERNAL char magic_database[], magic_database_end[];

int load_own_magic (magic_t magic, const char *path) __asm__("__wrap_magic_load");

int
load_own_magic (magic_t magic, const char *path)
{
  return magic_load_buffers (magic, &(void *){ magic_database },
                             &(size_t){ magic_database_end - magic_database }, 1);
}

/* This keeps out ICU's 30 MB of tables. Unicode's own encodings need none of them. */
const guint64 U_ICUDATA_ENTRY_POINT[8] = { 0 };

/* GIO lists mounts through libmount, which has no static form. kvmprof never asks for them. */
static void
refuse_mounts (void)
{
  g_error ("This build of kvmprof has no libmount");
}

#define WITHOUT(function) void function (void) __attribute__ ((alias ("refuse_mounts")))

WITHOUT (mnt_free_iter);
WITHOUT (mnt_free_table);
WITHOUT (mnt_fs_get_fstype);
WITHOUT (mnt_fs_get_options);
WITHOUT (mnt_fs_get_root);
WITHOUT (mnt_fs_get_source);
WITHOUT (mnt_fs_get_target);
WITHOUT (mnt_fs_strdup_options);
WITHOUT (mnt_get_builtin_optmap);
WITHOUT (mnt_get_fstab_path);
WITHOUT (mnt_has_regular_mtab);
WITHOUT (mnt_new_iter);
WITHOUT (mnt_new_table);
WITHOUT (mnt_optstr_get_flags);
WITHOUT (mnt_table_next_fs);
WITHOUT (mnt_table_parse_fstab);
WITHOUT (mnt_table_parse_mtab);
