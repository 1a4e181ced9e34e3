package outlasted

import (
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	. "shop/rig"
)

func clientset() {
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		d, err := CS.Deployments("").Get(Ctx, "a", metav1.GetOptions{})
		if err != nil {
			return err
		}
		d.Status.Ready = 1
		_, err = CS.Deployments("").UpdateStatus(Ctx, d, metav1.UpdateOptions{}) // want "patched"
		return err
	})).To(Succeed())
}

func returned() error {
	var d appsv1.Deployment
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := C.Get(Ctx, Key, &d); err != nil {
			return err
		}
		d.Spec.Replicas = 1
		return C.Update(Ctx, &d) // want "patched"
	})
}

func unread(d *appsv1.Deployment) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		return C.Update(Ctx, d) // want "doesn't follow a read and a change of d"
	})
}

func appended(d *appsv1.Deployment) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := C.Get(Ctx, Key, d); err != nil {
			return err
		}
		d.Finalizers = append(d.Finalizers, "a")
		return C.Update(Ctx, d) // want "may change a list"
	})
}
