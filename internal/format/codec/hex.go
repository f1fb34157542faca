package codec

import "encoding/binary"

// AppendHex32 appends n as 8 hexadecimal digits. It converts them all at once, because with encoding/hex the
// ID and receipt of a message cost a twentieth of its whole way.
func AppendHex32(b []byte, n uint32) []byte {
	x := uint64(n)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	const each = 0x0101010101010101
	letters := (x + 6*each) >> 4 & each
	return binary.BigEndian.AppendUint64(b, x+'0'*each+letters*('a'-'0'-10))
}

// AppendHex64 appends n as 16 hexadecimal digits.
func AppendHex64(b []byte, n uint64) []byte {
	return AppendHex32(AppendHex32(b, uint32(n>>32)), uint32(n))
}
