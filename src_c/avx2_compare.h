/* Comparisons straight to bits, for avx2.c. The portable loops are held to SSE2 on x86-64, and go
 * through bytes: in cache they take two to four times as long as NumPy's. */

/* For integers, only PX_LESS and PX_EQUAL, and signed. */
PX_INLINE __m256i holding(__m256i a, __m256i b, px_relation relation, bool is_float, size_t width) {
    if (is_float && width == 4) {
        __m256 x = _mm256_castsi256_ps(a), y = _mm256_castsi256_ps(b);
        return _mm256_castps_si256(relation == PX_LESS      ? _mm256_cmp_ps(x, y, _CMP_LT_OQ)
                                   : relation == PX_AT_MOST ? _mm256_cmp_ps(x, y, _CMP_LE_OQ)
                                                            : _mm256_cmp_ps(x, y, _CMP_EQ_OQ));
    }
    if (is_float) {
        __m256d x = _mm256_castsi256_pd(a), y = _mm256_castsi256_pd(b);
        return _mm256_castpd_si256(relation == PX_LESS      ? _mm256_cmp_pd(x, y, _CMP_LT_OQ)
                                   : relation == PX_AT_MOST ? _mm256_cmp_pd(x, y, _CMP_LE_OQ)
                                                            : _mm256_cmp_pd(x, y, _CMP_EQ_OQ));
    }
    if (relation == PX_LESS)
        return width == 1   ? _mm256_cmpgt_epi8(b, a)
               : width == 2 ? _mm256_cmpgt_epi16(b, a)
               : width == 4 ? _mm256_cmpgt_epi32(b, a)
                            : _mm256_cmpgt_epi64(b, a);
    return equal_lanes(a, b, width);
}

/* The bits of 32 elements, each all ones or all zeros, in `width` vectors. Narrowing them to bytes
 * first is 10 to 20% faster in cache than a movemask for each vector. */
PX_INLINE uint32_t narrowed_bits(__m256i *v, size_t width) {
    PX_UNROLL
    for (size_t count = width / 2; count; count /= 2) {
        PX_UNROLL
        for (size_t i = 0; i < count; i++)
            v[i] = _mm256_permute4x64_epi64(_mm256_packs_epi16(v[2 * i], v[2 * i + 1]), 0xd8);
    }
    return lane_bits(v[0], 1);
}

PX_INLINE void compare_words(uint64_t *bits, px_operand a, px_operand b, size_t words,
                             px_relation relation, px_numbers numbers, uint64_t flip,
                             size_t width) {
    /* Flipping the top bits puts unsigned integers in signed order. */
    uint64_t tops = PX_ONES / px_low_bits(8 * width) << (8 * width - 1);
    const __m256i bias = _mm256_set1_epi64x(numbers == PX_UNSIGNED ? (int64_t)tops : 0);
    for (size_t step = 0; step < words; step++) {
        size_t at = width < 4 ? step : px_by_turns(step, words);
        uint64_t word = 0;
        PX_UNROLL
        for (size_t half = 0; half < 64; half += 32) {
            __m256i holds[8];
            PX_UNROLL
            for (size_t i = 0; i < width; i++) {
                size_t offset = half * width + 32 * i;
                __m256i x = _mm256_xor_si256(load_wide(a.data + at * a.step + offset), bias);
                __m256i y = _mm256_xor_si256(load_wide(b.data + at * b.step + offset), bias);
                holds[i] = holding(x, y, relation, numbers == PX_FLOAT, width);
            }
            word |= (uint64_t)narrowed_bits(holds, width) << half;
        }
        bits[at] = word ^ flip;
    }
}

PX_INLINE void compare_sized(uint64_t *bits, px_operand a, px_operand b, size_t words,
                             px_relation relation, px_numbers numbers, size_t width) {
    uint64_t flip = relation == PX_UNEQUAL ? PX_ONES : 0;
    bool is_float = numbers == PX_FLOAT && width >= 4;
    px_numbers integers = numbers == PX_UNSIGNED ? PX_UNSIGNED : PX_SIGNED;
    if (is_float && relation == PX_LESS)
        compare_words(bits, a, b, words, PX_LESS, PX_FLOAT, 0, width);
    else if (is_float && relation == PX_AT_MOST)
        compare_words(bits, a, b, words, PX_AT_MOST, PX_FLOAT, 0, width);
    else if (is_float)
        compare_words(bits, a, b, words, PX_EQUAL, PX_FLOAT, flip, width);
    else if (relation == PX_LESS)
        compare_words(bits, a, b, words, PX_LESS, integers, 0, width);
    else if (relation == PX_AT_MOST)
        compare_words(bits, b, a, words, PX_LESS, integers, PX_ONES, width);
    else
        compare_words(bits, a, b, words, PX_EQUAL, PX_SIGNED, flip, width);
}

static void compare(uint64_t *bits, px_operand a, px_operand b, size_t words, px_relation relation,
                    px_numbers numbers, size_t width) {
    if (width == 1)
        compare_sized(bits, a, b, words, relation, numbers, 1);
    else if (width == 2)
        compare_sized(bits, a, b, words, relation, numbers, 2);
    else if (width == 4)
        compare_sized(bits, a, b, words, relation, numbers, 4);
    else
        compare_sized(bits, a, b, words, relation, numbers, 8);
}
