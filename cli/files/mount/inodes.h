// The files that the kernel remembers, by their numbers.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "runtime/base/table.h"

#include <sys/stat.h>

enum { ROOT_INODE = 1 };

struct mount_inode {
    struct table_entry entry;
    uint64_t number, parent;
    uint64_t lookup_count;
    uint64_t size;
    struct timespec mtime;
    mode_t mode;
    uint8_t cid_length;
    uint8_t bytes[]; // its CID, then its name and a NUL
};

struct inode_table {
    struct table by_number;
    uint8_t secret[16];
    struct timespec mounted_at;
    uid_t user;
    gid_t group;
};

void inode_table_init(struct inode_table *table);
void inode_table_fini(struct inode_table *table);
// The same for the life of the table. It is keyed, so a DAG cannot give two files one number.
uint64_t inode_number(const struct inode_table *table, uint64_t parent, struct view name);
// Counts one lookup of a file, directory or symlink. The root's parent is 0.
struct mount_inode *inode_remember(struct inode_table *table, uint64_t parent, struct view name,
                                   const struct entry *entry);
void inode_forget(struct inode_table *table, uint64_t number, uint64_t lookup_count);
struct mount_inode *inode_find(const struct inode_table *table, uint64_t number);

struct cid inode_cid(const struct mount_inode *inode);
struct stat inode_attributes(const struct inode_table *table, const struct mount_inode *inode);
// Puts its path in front of the error.
void inode_blame(const struct inode_table *table, uint64_t number, struct error *error);
