/* Something that could not be measured. */
#pragma once

typedef struct {
  const char *id;      /* Stable, for scripts: "guest-symbols". */
  const char *summary; /* What is missing and why, in one line. Empty to withdraw the gap. */
  const char *remedy;  /* How to get it, in one line. */
} KpGap;
