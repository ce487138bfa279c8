// The end of a process that finds its index damaged. LMDB trusts its pages, so damage may as well
// show as a crash inside it, and nothing that it said afterwards could be relied on. Every sign of
// damage therefore does the same: it leaves a mark for commands to find, and exits.
#pragma once

struct damage_report {
    char *mark_path;
    const char *line; // for stderr
};

_Noreturn void damage_exit(const struct damage_report *report);
// Until it is called with NULL, a crash of this thread counts as damage.
void damage_watch(const struct damage_report *report);
