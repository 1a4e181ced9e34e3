package fix

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestSave(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	real, link := filepath.Join(dir, "a b.go"), filepath.Join(dir, "link.go")
	g.Expect(os.WriteFile(real, []byte("old"), 0o640)).To(Succeed())
	g.Expect(os.Symlink(real, link)).To(Succeed())

	f := newFile(link, "old")
	f.keep(nil, "patched")
	g.Expect(f.save()).To(Succeed())
	g.Expect(os.ReadFile(real)).To(BeEquivalentTo("patched"))
	g.Expect(os.Stat(real)).To(HaveField("Mode()", os.FileMode(0o640)))

	g.Expect(os.WriteFile(real, []byte("the user's"), 0o640)).To(Succeed())
	f.keep(nil, "patched again")
	g.Expect(f.save()).To(MatchError(ContainSubstring("was edited meanwhile")))
	g.Expect(os.ReadFile(real)).To(BeEquivalentTo("the user's"))
	g.Expect(os.ReadDir(dir)).To(HaveLen(2))
}
