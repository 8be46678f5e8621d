"""Label generated images with a teacher and a human audit, then find out whether they help a detector.

Every command is one of the functions here. They are imported on first use, so that starting is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boxvet import analysis as analysis
    from boxvet import metrics as metrics
    from boxvet.errors import BoxvetError as BoxvetError
    from boxvet.labeling.prelabel import prelabel as prelabel
    from boxvet.labeling.studio.access import studio_down as studio_down
    from boxvet.labeling.studio.access import studio_invite as studio_invite
    from boxvet.labeling.studio.access import studio_up as studio_up
    from boxvet.labeling.teacher import adopt_teacher as adopt_teacher
    from boxvet.labeling.teacher import train_teacher as train_teacher
    from boxvet.pipeline.add import add as add
    from boxvet.pipeline.audit import pull_reviewed as pull_reviewed
    from boxvet.pipeline.audit import requeue as requeue
    from boxvet.pipeline.audit import restore as restore
    from boxvet.pipeline.audit import watch as watch
    from boxvet.pipeline.backup import backup as backup
    from boxvet.pipeline.curation import Curation as Curation
    from boxvet.pipeline.demo import demo as demo
    from boxvet.pipeline.doctor.examination import doctor as doctor
    from boxvet.pipeline.export import export as export
    from boxvet.pipeline.first_look import first_look as first_look
    from boxvet.pipeline.generate import generate as generate
    from boxvet.pipeline.generators.diffusion import Diffusion as Diffusion
    from boxvet.pipeline.init import init as init
    from boxvet.pipeline.mixes import mix as mix
    from boxvet.pipeline.refitting import refit_teacher as refit_teacher
    from boxvet.pipeline.remove import remove as remove
    from boxvet.pipeline.repair import repair as repair
    from boxvet.pipeline.reporting.reporting import report as report
    from boxvet.pipeline.results import results as results
    from boxvet.pipeline.scoring.folders import score_folders as score_folders
    from boxvet.pipeline.scoring.pools import score as score
    from boxvet.pipeline.status import status as status
    from boxvet.pipeline.studies.planning import plan as plan
    from boxvet.pipeline.studies.training import RunsFailed as RunsFailed
    from boxvet.pipeline.studies.training import train as train
    from boxvet.workspace import Workspace as Workspace

_MODULE_OF = {
    "BoxvetError": "errors",
    "Curation": "pipeline.curation",
    "Diffusion": "pipeline.generators.diffusion",
    "RunsFailed": "pipeline.studies.training",
    "Workspace": "workspace",
    "add": "pipeline.add",
    "adopt_teacher": "labeling.teacher",
    "backup": "pipeline.backup",
    "demo": "pipeline.demo",
    "doctor": "pipeline.doctor.examination",
    "export": "pipeline.export",
    "first_look": "pipeline.first_look",
    "generate": "pipeline.generate",
    "init": "pipeline.init",
    "mix": "pipeline.mixes",
    "plan": "pipeline.studies.planning",
    "prelabel": "labeling.prelabel",
    "pull_reviewed": "pipeline.audit",
    "refit_teacher": "pipeline.refitting",
    "remove": "pipeline.remove",
    "repair": "pipeline.repair",
    "report": "pipeline.reporting.reporting",
    "requeue": "pipeline.audit",
    "restore": "pipeline.audit",
    "results": "pipeline.results",
    "score": "pipeline.scoring.pools",
    "score_folders": "pipeline.scoring.folders",
    "status": "pipeline.status",
    "studio_down": "labeling.studio.access",
    "studio_invite": "labeling.studio.access",
    "studio_up": "labeling.studio.access",
    "train": "pipeline.studies.training",
    "train_teacher": "labeling.teacher",
    "watch": "pipeline.audit",
}
_PACKAGES = ("analysis", "metrics")
__all__ = [*_MODULE_OF, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"boxvet.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'boxvet' has no attribute {name!r}")
    return getattr(import_module(f"boxvet.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
