const summary = data.accuracy ? accuracyPanels(data.accuracy) : [];
document.body.append(element("h1", {}, "ssn_tf report"), ...summary, ...videoList());
