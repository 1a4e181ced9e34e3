package plain

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/stretchr/testify/assert"

	"example.com/shop/check"
)

var errConflict = errors.New(`Operation cannot be fulfilled on carts "a": the object has been modified; please apply your changes to the latest version and try again`)

func TestPasses(t *testing.T) {
	t.Log("all is well")
}

func TestCart(t *testing.T) {
	t.Log("setting up")
	t.Run("is empty", func(t *testing.T) {
		t.Log("nothing to do")
	})
	t.Run("takes an item (twice)", func(t *testing.T) {
		t.Log("adding")
		if err := errConflict; err != nil {
			t.Fatal(err)
		}
	})
	t.Log("done")
}

func TestGomega(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	g.Expect(1).To(Equal(1))
	g.Eventually(func() int {
		return 1
	}, "10ms").Should(Equal(2))
}

func TestTestify(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "paid", "open")
	t.Log("afterwards")
}

func TestHelper(t *testing.T) {
	check.Ready(t, "Pending")
}

func TestZPanics(t *testing.T) {
	if testing.Short() {
		t.Skip()
	}
	t.Run("inside", func(t *testing.T) {
		var items []int
		_ = items[1]
	})
}
