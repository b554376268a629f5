from numpy cimport ndarray


cdef int move_pieces(ndarray whole, int axis, tuple pieces, lengths, bint to_whole) except -1
