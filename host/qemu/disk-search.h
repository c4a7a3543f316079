/* A search for a VM's disks, in which each of the files that QEMU has open is claimed by one. */
#pragma once

#include "host/qemu/disks.h"
#include "host/qemu/open-files.h"

typedef struct {
  KpOpenFile open;
  KpImageUse use;
  KpDisk *disk;      /* (nullable) */
  gboolean is_top;   /* It is that disk's own image, and not one behind it. */
  gboolean is_known; /* The VM's configuration names it, as a disk's or not. */
  KpFileId backing;  /* Zero if it has none, or that wasn't looked for. */
  GBytes *header;    /* (nullable) */
} KpDiskFile;

typedef struct {
  pid_t pid;
  const KpQemuArgs *args;
  KpDiskFile *files;
  guint n_files;
  GPtrArray *disks;
  const KpTenancy *tenancy;
} KpDiskSearch;

/* @id: (transfer full): as the domain or the command line has it. Returns: (transfer none) */
KpDisk *kp_disk_search_add (KpDiskSearch *search, char *id);

/* @disk: (nullable). Returns: whether any of QEMU's descriptors was still to be had. */
gboolean kp_disk_search_claim_id (KpDiskSearch *search, KpDisk *disk, KpFileId id, gboolean is_top);

/* @disk: NULL for a file that is none. @path: (nullable): as QEMU sees it. */
void kp_disk_search_claim_path (KpDiskSearch *search, KpDisk *disk, const char *path);

/* Finds a relative @path by its file's name, since a QEMU that has daemonized has left the folder
 * that it starts from. */
gboolean kp_disk_search_identify (const KpDiskSearch *search, const char *path, KpFileId *id);

gboolean kp_disk_file_is_unexplained (const KpDiskFile *file);

/* Without libvirt, only the images tell of their parts, and only the locks of a disk that was
 * plugged in later. */
void kp_disk_search_explain_locks (KpDiskSearch *search);

/* Adds the disks that Proxmox has plugged in or moved since QEMU started, and the limits of all. */
void kp_disk_search_consult_proxmox (KpDiskSearch *search);
