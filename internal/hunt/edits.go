package hunt

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/source"
)

// nearby is how many lines from a write a fix for it may reach.
const nearby = 20

// checksums has one for each line of some files, by file. They show where a line went after an edit.
type checksums map[string]string

// checksumsOf covers the files that those call paths go through.
func checksumsOf(code *source.Code, paths ...string) checksums {
	sums := checksums{}
	for _, path := range paths {
		for _, frame := range source.Frames(path) {
			file, _ := gotest.SplitLocation(frame.At)
			sums[file] = fileChecksums(code, file)
		}
	}
	return sums
}

// checksums ignores indentation, which wrapping a line in a retry changes.
func fileChecksums(code *source.Code, file string) string {
	data, _ := os.ReadFile(filepath.Join(code.Dir, file)) // A file that is gone has no lines.
	var sums strings.Builder
	for line := range strings.Lines(string(data)) {
		fmt.Fprintf(&sums, "%06x ", crc32.ChecksumIEEE([]byte(strings.TrimSpace(line)))>>8)
	}
	return sums.String()
}

func (c checksums) edited(code *source.Code) bool {
	for file, sums := range c {
		if fileChecksums(code, file) != sums {
			return true
		}
	}
	return false
}

// follow returns what an old file:line has become, or "" if it was changed, and
// the new lines close by.
func (c checksums) follow(code *source.Code, location string) (same string, near []string) {
	file, line := gotest.SplitLocation(location)
	before, now := c[file], fileChecksums(code, file)
	if before == now {
		return location, nil
	}
	for _, op := range difflib.NewMatcherWithJunk(strings.Fields(before), strings.Fields(now), false, nil).GetOpCodes() {
		if op.Tag == 'e' && op.I1 < line && line <= op.I2 {
			same = fmt.Sprint(file, ":", line-op.I1+op.J1)
		}
		for j := op.J1; op.Tag != 'e' && op.I1-nearby < line && line <= op.I2+nearby && j < op.J2; j++ {
			near = append(near, fmt.Sprint(file, ":", j+1))
		}
	}
	return same, near
}
