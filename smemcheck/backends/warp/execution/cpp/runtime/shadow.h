// Shadow memory: a record for each word that is touched, or for each byte where accesses are narrower than a word.
#pragma once
#include "address_space.h"

namespace smemcheck {

template <class Cell> class Shadow {
public:
    static constexpr u32 LINE_BITS = 6, LINE = 1 << LINE_BITS, WORD_BITS = 2;

    struct Line {
        u64 offset;  // into the address space
        Cell* cells;
        u32 cell_bits;
        bool is_written;
    };

    Pool<Line> lines;

    void open() {
        numbers = (u32*)reserve((address_space::SIZE >> LINE_BITS) * sizeof(u32));
        lines.open(64 * GIB);
        cells.open(1024 * GIB);
    }

    // A number is valid only if its line points back, so there is nothing to clear.
    void empty() {
        lines.empty();
        cells.empty();
    }

    // Calls `visit(line, cell, offset, size)` for each cell of the bytes.
    template <class Visit> __attribute__((always_inline)) void for_each(u64 offset, u64 size, Visit visit) {
        const bool is_narrow = (offset | size) % (1 << WORD_BITS);
        for (const u64 end = offset + size; offset < end;) {
            Line& line = line_at(offset & -(u64)LINE);
            if (is_narrow && line.cell_bits) split(line);
            const u32 step = 1 << line.cell_bits;
            do {
                visit(line, line.cells[offset % LINE >> line.cell_bits], offset, step);
                offset += step;
            } while (offset < end && offset % LINE);
        }
    }

    // Calls `visit(cell, offset, size)` for each cell of the lines that were written.
    template <class Visit> void for_each_written(Visit visit) {
        for (Line& line : lines)
            for (u32 byte = 0; line.is_written && byte < LINE; byte += 1 << line.cell_bits)
                visit(line.cells[byte >> line.cell_bits], line.offset + byte, 1 << line.cell_bits);
    }

private:
    u32* numbers;
    Pool<Cell> cells;

    Line& line_at(u64 offset) {
        u32& number = numbers[offset >> LINE_BITS];
        if (number >= lines.size() || lines[number].offset != offset) {
            number = lines.size();
            *lines.add() = {offset, cells.add(LINE >> WORD_BITS), WORD_BITS, false};
        }
        return lines[number];
    }

    __attribute__((noinline)) void split(Line& line) {
        Cell* bytes = cells.add(LINE);
        for (u32 byte = 0; byte < LINE; ++byte)
            bytes[byte] = line.cells[byte >> WORD_BITS].byte(byte % (1 << WORD_BITS));
        line.cells = bytes;
        line.cell_bits = 0;
    }
};

inline u32 load_cell(const void* address, u32 size) { return size == 1 ? *(const u8*)address : *(const u32*)address; }

inline void store_cell(void* address, u32 size, u32 value) {
    if (size == 1)
        *(u8*)address = value;
    else
        *(u32*)address = value;
}

}  // namespace smemcheck
