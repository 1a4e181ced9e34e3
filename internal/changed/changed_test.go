package changed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/gotest"
)

var project = map[string]string{
	"go.mod":            "module example.com/shop\n\ngo 1.25\n",
	"operator/cart.go":  "package operator\n\n// Size is one.\nconst Size = 1\n",
	"other/other.go":    "package other\n\nconst Other = 1\n",
	"test/util/util.go": "package util\n\nfunc Await() { poll(1) }\n\nfunc poll(int) {}\n\nfunc Start() { _ = 2 }\n",
	"suite/a_test.go": `package suite

import (
	"testing"

	"example.com/shop/operator"
	"example.com/shop/test/util"
)

var _ = BeforeSuite(func() { util.Start(); _ = operator.Size })

var _ = Describe("a cart", func() {
	It("is empty", func() { _ = "empty" })
	Context("when full", func() {
		BeforeEach(func() { _ = "fill" })
		It("ships", func() { ship() })
	})
	It("waits", func() { util.Await() })
})

func ship() { _ = "ship" }

func TestPlain(t *testing.T) {
	t.Run("one", func(t *testing.T) { _ = "one" })
	t.Run("two", func(t *testing.T) { ship() })
}
`,
}

type checkout struct {
	*WithT
	dir string
}

func (c checkout) git(args ...string) {
	out, err := exec.Command("git", append([]string{"-C", c.dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...).CombinedOutput()
	c.Expect(err).NotTo(HaveOccurred(), string(out))
}

func (c checkout) write(name, text string) {
	c.Expect(os.MkdirAll(filepath.Dir(filepath.Join(c.dir, name)), 0o755)).To(Succeed())
	c.Expect(os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600)).To(Succeed())
}

func newCheckout(t *testing.T) checkout {
	c := checkout{NewWithT(t), filepath.Join(t.TempDir(), "my shop")}
	for name, text := range project {
		c.write(name, text)
	}
	c.git("init", "-q", "-b", "main")
	c.git("add", ".")
	c.git("commit", "-qm", "Begin")
	return c
}

func TestChoose(t *testing.T) {
	c := newCheckout(t)
	listing, err := gotest.List(t.Context(), gotest.Options{Dir: c.dir}, []string{"./suite"})
	c.Expect(err).NotTo(HaveOccurred())
	listing.Packages[0].Envtest = true
	const tests = "suite/a_test.go"
	for _, edit := range []struct{ file, old, now, want string }{
		{tests, "var _ = Describe", "// Moved.\n\n\nvar _ = Describe", ""},
		{tests, `func() { _ = "empty" })`, "func() {\r\n_ = \"empty\"\r\n},\r\n)", ""},
		{tests, `It("is empty", func() { _ = "empty" })`, "", ""},
		{"operator/cart.go", "is one", "is 1", ""},
		{"other/other.go", "= 1", "= 2", ""},
		{"flakekit-baseline.txt", "", "flakekit baseline 1", ""},
		{"docs/a.yaml", "", "kind: Deployment", ""},
		{tests, `"empty" }`, `"void" }`, "a cart is empty: it is new or edited"},
		{tests, `It("waits"`, `It("is new", func() {}); It("waits"`, "a cart is new: it is new or edited"},
		{tests, `"one" }`, `"1" }`, "TestPlain one: it is new or edited"},
		{tests, `"fill"`, `"stuff"`, "a cart when full: its set-up is new or edited"},
		{tests, `"ship" }`, `"send" }`, "a cart when full ships: it uses ship, which has changed; TestPlain two: it uses ship, which has changed"},
		{"suite/new_test.go", "", "package suite\n\nfunc TestNew() {}\n", "TestNew: it is new or edited"},
		{"test/util/util.go", "poll(int)", "poll(uint)", "a cart waits: it uses poll, which has changed"},
		{"test/util/util.go", "_ = 2", "_ = 3", "the set-up of its tests uses Start, which has changed"},
		{tests, "util.Start(); ", "", "the set-up of its tests has changed"},
		{"operator/cart.go", "= 1", "= 2", "it depends on operator/cart.go, which has changed"},
		{"go.mod", "1.25", "1.25.0", "go.mod has changed"},
		{"config/crd/cart.yaml", "", "kind: CustomResourceDefinition", "config/crd/cart.yaml has changed"},
		{"suite/testdata/cart", "", "1", "suite/testdata/cart has changed"},
	} {
		c.write(edit.file, strings.Replace(project[edit.file], edit.old, edit.now, 1))
		diff, err := Since(t.Context(), filepath.Join(c.dir, "suite"), "main")
		c.Expect(err).NotTo(HaveOccurred())
		choice := diff.Choose(t.Context(), listing.Packages[0])
		var got []string
		for _, b := range choice.Blocks {
			got = append(got, strings.Join(b.Texts, " ")+": "+b.Why)
		}
		c.Expect(choice.Whole+strings.Join(got, "; ")).To(Equal(edit.want), "%q", edit)
		c.git("checkout", "-q", ".")
		c.git("clean", "-qfd")
	}
}

func TestSince(t *testing.T) {
	c := newCheckout(t)
	c.git("branch", "work")
	c.write("other/other.go", "package other\n")
	c.git("commit", "-qam", "Go on in main")
	c.git("checkout", "-q", "work")
	c.write("operator/cart.go", "package operator\n")
	c.git("commit", "-qam", "Work")
	diff, err := Since(t.Context(), c.dir, "main")
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(diff.files).To(ConsistOf(HaveSuffix("cart.go")), "what main has gained since is no change")

	c.Expect(Since(t.Context(), c.dir, "origin/main")).Error().To(MatchError(ContainSubstring("run git fetch origin main")))
	c.Expect(Since(t.Context(), c.dir, "--output=x")).Error().To(MatchError(ContainSubstring("doesn't know that ref")))
	c.Expect(Since(t.Context(), t.TempDir(), "main")).Error().To(MatchError(ContainSubstring("needs a git checkout")))
	shallow := t.TempDir()
	c.git("clone", "-q", "--depth=1", "--no-single-branch", "file://"+c.dir, shallow)
	c.Expect(Since(t.Context(), shallow, "origin/main")).Error().To(MatchError(ContainSubstring("git fetch --unshallow")))
}
