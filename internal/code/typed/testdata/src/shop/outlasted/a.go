package outlasted

import (
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/util/retry"

	. "shop/rig"
)

func asserted(d *appsv1.Deployment) {
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := C.Get(Ctx, Key, d); err != nil {
			return err
		}
		d.Status.Ready = 1
		return C.Status().Update(Ctx, d) // want "patched"
	})).To(Succeed())
}
