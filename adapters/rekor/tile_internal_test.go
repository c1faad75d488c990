package rekor

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func FuzzEntryBundle(f *testing.F) {
	f.Add([]byte("\x00\x02{}\x00\x00\x00\x09short"), 3)
	f.Fuzz(func(t *testing.T, bundle []byte, count int) {
		bodies := splitBodies(bundle, count)
		var rebuilt []byte
		for _, body := range bodies {
			rebuilt = append(binary.BigEndian.AppendUint16(rebuilt, uint16(len(body))), body...)
		}
		zipped := bytes.HasPrefix(bundle, []byte("\x1f\x8b"))
		if len(bodies) > max(count, 0) || !zipped && !bytes.HasPrefix(bundle, rebuilt) {
			t.Fatalf("%q gave %q", bundle, bodies)
		}
	})
}
