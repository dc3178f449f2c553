"""Shows the bundled scan as sent and a green copy as received, and saves a screenshot as dashboard.png."""

from PyQt5 import Qt

from gensec.blocks.dashboard import Dashboard
from gensec.link.messages import DecodedObject, FrameHeader, Payload, Provenance, ReceivedHeader, SentFrame
from gensec_models.clouds.scan_modality import Scans

application = Qt.QApplication([])
scan = Scans().read_sources([])[0].item
green_scan = scan.copy()
green_scan["colours"] = (0, 200, 0)

dashboard = Dashboard()
payload = Payload(scan["points"][:, 0], header=FrameHeader(sequence=0), provenance=Provenance(reference=scan))
dashboard.on_frames(SentFrame(payload))
dashboard.on_frames(DecodedObject(green_scan, header=ReceivedHeader(status="verified", sequence=0)))
dashboard.widget.grab().save("dashboard.png")
