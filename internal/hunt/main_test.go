package hunt

import (
	"flag"
	"log"
	"os"
	"testing"
)

// The corpora's hunts mostly wait, so they run side by side however few processors there are.
// The go command's -parallel can't say that for the whole module, since Ginkgo suites refuse it.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}
