from polyprep.inputs.tables.readers.edge_arrays import EdgeStreamTable as EdgeStreamTable
