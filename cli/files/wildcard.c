#include "cli/files/wildcard.h"

#include "runtime/base/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { ASCII_END = 0x80, UNICODE_END = 0x110000 };

enum step_kind {
    STEP_CHARACTER,
    STEP_ANY,
    STEP_CLASS,
    STEP_STAR,
    STEP_DOUBLE_STAR,
    STEP_OPTIONAL, // the `**` and the slash that follow may be passed over
};

struct wildcard_step {
    enum step_kind kind;
    uint32_t character;
    struct view class; // from after its `[`
};

static bool take_byte(struct view *text, char byte)
{
    struct view taken;
    return text->length > 0 && text->data[0] == (uint8_t)byte && view_take(text, 1, &taken);
}

// A byte that starts no UTF-8 sequence is a character of its own, beyond Unicode.
static uint32_t take_character(struct view *text)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const uint32_t first = text->data[0];
    size_t length = first < 0xc0 || first >= 0xf8 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    uint32_t character = first & (0x7FU >> length);
    size_t at = 1;
    for (; at < length && at < text->length && (text->data[at] & 0xc0) == 0x80; at++)
        character = character << 6 | (text->data[at] & 0x3FU);
    if (length == 1 || at < length || character < least[length] || character >= UNICODE_END) {
        character = first < ASCII_END ? first : UNICODE_END + first;
        length = 1;
    }
    *text = view_of(text->data + length, text->length - length);
    return character;
}

static uint32_t take_escaped(struct view *text)
{
    if (text->length > 1)
        take_byte(text, '\\');
    return take_character(text);
}

static bool take_named_class(struct view *text, uint32_t character, bool *found)
{
    static const struct {
        const char *name;
        int (*has)(int character);
    } classes[] = {
        { "[:alnum:]", isalnum }, { "[:alpha:]", isalpha }, { "[:blank:]", isblank },
        { "[:cntrl:]", iscntrl }, { "[:digit:]", isdigit }, { "[:graph:]", isgraph },
        { "[:lower:]", islower }, { "[:print:]", isprint }, { "[:punct:]", ispunct },
        { "[:space:]", isspace }, { "[:upper:]", isupper }, { "[:xdigit:]", isxdigit },
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        struct view name = view_of_string(classes[i].name);
        if (view_starts_with(*text, name)) {
            *found |= character < ASCII_END && classes[i].has((int)character);
            return view_take(text, name.length, &name);
        }
    }
    return false;
}

// Takes a class up to its `]`, and says whether it has the character. False if it is malformed.
static bool take_class(struct view *text, uint32_t character, bool *has)
{
    const bool is_negated = take_byte(text, '!') || take_byte(text, '^');
    bool found = false;
    do {
        if (text->length == 0)
            return false;
        if (view_starts_with(*text, view_of_string("[:")) &&
            memmem(text->data, text->length, ":]", 2) != NULL) {
            if (!take_named_class(text, character, &found))
                return false;
            continue;
        }
        const uint32_t low = take_escaped(text);
        const bool is_range = text->length > 1 && text->data[1] != ']' && take_byte(text, '-');
        const uint32_t high = is_range ? take_escaped(text) : low;
        found |= character == low || (low <= character && character <= high);
    } while (!take_byte(text, ']'));
    *has = found != is_negated;
    return true;
}

static void add_step(struct wildcard *wildcard, struct wildcard_step step)
{
    wildcard->steps = memory_grow(wildcard->steps, wildcard->step_count, sizeof step);
    wildcard->steps[wildcard->step_count++] = step;
}

static void add_stars(struct wildcard *wildcard, struct view *pattern, bool starts_name)
{
    size_t stars = 0;
    while (take_byte(pattern, '*'))
        stars++;
    if (stars > 1 && starts_name && pattern->length > 0 && pattern->data[0] == '/')
        add_step(wildcard, (struct wildcard_step){ .kind = STEP_OPTIONAL });
    add_step(wildcard, (struct wildcard_step){ .kind = stars > 1 ? STEP_DOUBLE_STAR : STEP_STAR });
}

static struct wildcard_step take_step(struct wildcard *wildcard, struct view *pattern)
{
    if (take_byte(pattern, '?'))
        return (struct wildcard_step){ .kind = STEP_ANY };
    struct view rest = *pattern;
    if (take_byte(&rest, '[')) {
        const struct wildcard_step step = { .kind = STEP_CLASS, .class = rest };
        bool ignored = false;
        if (take_class(&rest, 0, &ignored)) {
            *pattern = rest;
            return step;
        }
        wildcard->is_malformed = true;
    }
    wildcard->is_malformed |= view_equal(*pattern, view_of_string("\\"));
    return (struct wildcard_step){ .character = take_escaped(pattern) };
}

void wildcard_init(struct wildcard *wildcard, struct view pattern, bool is_literal)
{
    *wildcard = (struct wildcard){ 0 };
    for (const uint8_t *start = pattern.data; pattern.length > 0;) {
        if (is_literal)
            add_step(wildcard, (struct wildcard_step){ .character = take_character(&pattern) });
        else if (pattern.data[0] == '*')
            add_stars(wildcard, &pattern, pattern.data == start || pattern.data[-1] == '/');
        else
            add_step(wildcard, take_step(wildcard, &pattern));
    }
    wildcard->states = memory_zeroed(wildcard->step_count + 1, sizeof(bool));
}

void wildcard_fini(struct wildcard *wildcard)
{
    free(wildcard->steps);
    free(wildcard->states);
}

static bool is_star(const struct wildcard_step *step)
{
    return step->kind == STEP_STAR || step->kind == STEP_DOUBLE_STAR;
}

static bool accepts(const struct wildcard_step *step, uint32_t character)
{
    if (step->kind == STEP_CHARACTER)
        return character == step->character;
    if (step->kind == STEP_OPTIONAL || character == '/')
        return step->kind == STEP_DOUBLE_STAR;
    struct view class = step->class;
    bool has = false;
    return step->kind != STEP_CLASS || (take_class(&class, character, &has) && has);
}

// states[i] says that the text so far can end just before step i.
static void pass_over_empty_steps(struct wildcard *wildcard)
{
    for (size_t i = 0; i < wildcard->step_count; i++) {
        const struct wildcard_step *step = &wildcard->steps[i];
        if (wildcard->states[i] && step->kind == STEP_OPTIONAL)
            wildcard->states[i + 1] = wildcard->states[i + 3] = true;
        else if (wildcard->states[i] && is_star(step))
            wildcard->states[i + 1] = true;
    }
}

// False once no way is left.
static bool advance(struct wildcard *wildcard, uint32_t character)
{
    bool is_alive = false;
    wildcard->states[wildcard->step_count] = false;
    for (size_t i = wildcard->step_count; i-- > 0;) {
        const struct wildcard_step *step = &wildcard->steps[i];
        const bool accepted = wildcard->states[i] && accepts(step, character);
        wildcard->states[i] = false;
        wildcard->states[i + !is_star(step)] |= accepted;
        is_alive |= accepted;
    }
    pass_over_empty_steps(wildcard);
    return is_alive;
}

static bool run(struct wildcard *wildcard, struct view text)
{
    memset(wildcard->states, 0, wildcard->step_count + 1);
    wildcard->states[0] = true;
    pass_over_empty_steps(wildcard);
    while (text.length > 0)
        if (!advance(wildcard, take_character(&text)))
            return false;
    return true;
}

bool wildcard_matches(struct wildcard *wildcard, const char *path)
{
    return run(wildcard, view_of_string(path)) && wildcard->states[wildcard->step_count];
}

bool wildcard_leads_through(struct wildcard *wildcard, const char *directory)
{
    return run(wildcard, view_of_string(directory)) && advance(wildcard, '/');
}
