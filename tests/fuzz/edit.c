/* Edits to bytes, and to the fields of a protobuf message of any type. */
#include <pb_decode.h>
#include <pb_encode.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

#define MAX_FIELDS 64
#define MAX_SIZE (NEPH_MAX_MESSAGE / 8)

typedef struct field {
    size_t start, end;
    uint32_t tag;
    pb_wire_type_t type;
    uint64_t number; /* for PB_WT_STRING, the size of the bytes before `end` */
} field;

/* Replaces the bytes from `start` to `end` by copies of `with`, which may lie among them. */
static void splice(neph_buffer *bytes, size_t start, size_t end, neph_span with, size_t copies)
{
    neph_buffer out = {0};
    MUST(neph_buffer_reserve(&out, 1));
    MUST(neph_buffer_append(&out, NEPH_SPAN(bytes->data, start)));
    while (copies-- > 0 && bytes->size + out.size < MAX_SIZE)
        MUST(neph_buffer_append(&out, with));
    MUST(neph_buffer_append(&out, NEPH_SPAN(bytes->data + end, bytes->size - end)));
    neph_buffer_free(bytes);
    *bytes = out;
}

static void edit_raw(neph_buffer *bytes, neph_span *script)
{
    /* The sizes of the things that fields hold many of. */
    static const size_t widths[] = {1, 2, 4, 10, 32, 34, 48, 64, 65, 128, 163, 1000};
    const size_t how = fuzz_choose(script, 8), width = widths[fuzz_choose(script, 12)];
    const size_t drawn = fuzz_choose(script, bytes->size + 1);
    const size_t start = drawn - drawn % width;
    const size_t end = start + width < bytes->size ? start + width : bytes->size;
    const neph_span part = NEPH_SPAN(bytes->data + start, end - start);
    if (how == 0 && drawn < bytes->size) {
        bytes->data[drawn] ^= (uint8_t)fuzz_number(script, 1);
    } else if (how == 1) {
        memset(bytes->data + start, (int)fuzz_number(script, 1), part.size);
    } else if (how == 2) {
        neph_buffer_truncate(bytes, start);
    } else if (how == 3) {
        splice(bytes, start, end, part, fuzz_choose(script, 3));
    } else if (how == 4) {
        splice(bytes, start, end, part, fuzz_choose(script, 300));
    } else if (how == 5) {
        splice(bytes, start, end, NEPH_SPAN(bytes->data, part.size), 1);
    } else {
        splice(bytes, how == 6 ? start : drawn, how == 6 ? end : drawn, fuzz_bytes(script), 1);
    }
}

/* Zero if the bytes are no message. */
static size_t find_fields(field fields[MAX_FIELDS], neph_span bytes)
{
    pb_istream_t in = pb_istream_from_buffer(bytes.data, bytes.size);
    size_t count = 0;
    for (bool ended; in.bytes_left > 0 && count < MAX_FIELDS; count++) {
        field *f = &fields[count];
        f->start = bytes.size - in.bytes_left;
        if (!pb_decode_tag(&in, &f->type, &f->tag, &ended) || !pb_decode_varint(&in, &f->number) ||
            (f->type != PB_WT_VARINT &&
             (f->type != PB_WT_STRING || !pb_read(&in, NULL, f->number))))
            return 0;
        f->end = bytes.size - in.bytes_left;
    }
    return count;
}

static uint64_t other_number(uint64_t number, neph_span *script)
{
    const size_t how = fuzz_choose(script, 4);
    const uint64_t small = fuzz_number(script, 1);
    if (how == 0)
        return small % 8;
    if (how == 1)
        return number + small % 8 - 4;
    return how == 2 ? (UINT64_MAX >> small % 64) + small / 64 - 1 : fuzz_number(script, small % 9);
}

/* Writes `f`, with `content` if it is of bytes, over the field that it came from. */
static void rewrite(neph_buffer *bytes, const field *f, neph_span content)
{
    uint8_t head[20];
    pb_ostream_t out = pb_ostream_from_buffer(head, sizeof head);
    FUZZ_ASSERT(pb_encode_tag(&out, f->type, f->tag) &&
                pb_encode_varint(&out, f->type == PB_WT_STRING ? content.size : f->number));
    NEPH_SCOPED_BUFFER(whole);
    MUST(neph_buffer_append(&whole, NEPH_SPAN(head, out.bytes_written)));
    MUST(neph_buffer_append(&whole, content));
    splice(bytes, f->start, f->end, neph_buffer_span(&whole), 1);
}

static neph_span content_of(const neph_buffer *bytes, const field *f)
{
    return f->type == PB_WT_STRING ? NEPH_SPAN(bytes->data + f->end - f->number, f->number)
                                   : NEPH_NO_BYTES;
}

void fuzz_edit(neph_buffer *bytes, neph_span *script)
{
    MUST(neph_buffer_reserve(bytes, 1));
    field fields[MAX_FIELDS];
    const size_t count = find_fields(fields, neph_buffer_span(bytes));
    const size_t how = fuzz_choose(script, 16);
    if (how == 15) {
        /* One that proto3 left out for being zero, or one that overrides another. */
        field added = {bytes->size, bytes->size, 1 + (uint32_t)fuzz_choose(script, 26),
                       fuzz_choose(script, 2) ? PB_WT_STRING : PB_WT_VARINT, 0};
        added.number = added.type == PB_WT_VARINT ? other_number(0, script) : 0;
        rewrite(bytes, &added, added.type == PB_WT_STRING ? fuzz_bytes(script) : NEPH_NO_BYTES);
        return;
    }
    if (count == 0 || how == 14) {
        edit_raw(bytes, script);
        return;
    }
    field f = fields[fuzz_choose(script, count)];
    if (how >= 12) {
        splice(bytes, f.start, f.end, NEPH_SPAN(bytes->data + f.start, f.end - f.start),
               how == 12 ? 0 : fuzz_choose(script, 70));
        return;
    }
    NEPH_SCOPED_BUFFER(content);
    MUST(neph_buffer_append(&content, content_of(bytes, &f)));
    if (how == 11)
        f.tag = 1 + (uint32_t)fuzz_choose(script, 16);
    else if (f.type == PB_WT_VARINT)
        f.number = other_number(f.number, script);
    else
        fuzz_edit(&content, script);
    rewrite(bytes, &f, neph_buffer_span(&content));
}

void fuzz_edit_all(neph_buffer *bytes, neph_span *script)
{
    for (size_t edits = 0; edits < 16 && script->size > 0; edits++)
        fuzz_edit(bytes, script);
}
