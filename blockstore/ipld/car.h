// CAR files (https://ipld.io/specs/transport/car/): version 1 is written, 1 and 2 are read. Zeroes
// may follow the last section, as they do in a Filecoin piece.
#pragma once

#include "blockstore/ipld/block.h"

enum { CAR_MAX_HEADER_BYTES = 1 << 20 }; // some 25,000 roots

void car_append_header(struct buffer *out, const struct cid *roots, size_t root_count);
// All of a section but the block's data, which the caller writes next.
void car_append_section_start(struct buffer *out, const struct cid *cid, size_t data_length);

// Not yet checked against its hash.
struct car_section {
    struct cid cid;
    struct view data;
};

enum car_stage { CAR_AT_START, CAR_AT_V2_HEADER, CAR_AT_V2_DATA, CAR_AT_SECTIONS, CAR_AT_PADDING };

// Takes a CAR in pieces of any size. If every piece is followed by car_reader_next until that needs
// more, it holds no more than one piece and one block. All zeroes is a reader at the start.
struct car_reader {
    struct cid *roots; // known by the first section, or once car_reader_finish has succeeded
    size_t root_count;
    enum car_stage stage;
    struct buffer input;
    size_t consumed;               // of `input`
    uint64_t position;             // in the CAR, of what is not yet consumed
    uint64_t data_start, data_end; // of a version 2 payload; else 0
};

void car_reader_fini(struct car_reader *reader);
// To feed it: room for `capacity` bytes, and then how many were put there.
uint8_t *car_reader_reserve(struct car_reader *reader, size_t capacity);
void car_reader_commit(struct car_reader *reader, size_t length);

// The section's data is valid until the reader is next fed. PARSE_MALFORMED fills `error`, with
// STATUS_INVALID, and is final.
MUST_CHECK enum parse car_reader_next(struct car_reader *reader, struct car_section *section,
                                      struct error *error);
// At the end of the input: fails if the CAR was cut short.
MUST_CHECK bool car_reader_finish(const struct car_reader *reader, struct error *error);
